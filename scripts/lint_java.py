"""Compiles every Java program of the project with `javac -Xlint -Werror`."""

from harness import PAIMON_VERSIONS, ROOT, hdfs, hive, java, rest

for version in PAIMON_VERSIONS:
    java.classpath(ROOT / "integration-tests/java/oracle", java.paimon_jars(version))
java.classpath(ROOT / "benchmarks/java/paimon", java.paimon_jars(PAIMON_VERSIONS[0]))
java.classpath(rest.SOURCES, rest.jars())
for program in ("benchmarks/java/jdbc", "integration-tests/java/jdbc", "clients/java"):
    java.classpath(ROOT / program, [java.jar(java.JDBC_DRIVER)])
hive.server_classpath(hive.LATEST)
java.classpath(hdfs.SOURCES, hdfs.hadoop_jars())
