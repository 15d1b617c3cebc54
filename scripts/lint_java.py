"""Compiles every Java program of the project with `javac -Xlint -Werror`."""

from harness import PAIMON_VERSIONS, ROOT, java

for version in PAIMON_VERSIONS:
    java.classpath(ROOT / "integration-tests/java/oracle", java.paimon_jars(version))
for program in ("clients/java",):
    java.classpath(ROOT / program, [java.jar(java.JDBC_DRIVER)])
