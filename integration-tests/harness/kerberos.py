"""A real MIT Kerberos KDC, and the settings that put HDFS and a metastore under it."""

from __future__ import annotations

import os
import subprocess
import time
from pathlib import Path

from harness.hive import require_only_loopback
from harness.ports import free_port
from harness.server import HOST

REALM = "TEST.LOCAL"
USER = f"alice@{REALM}"
# Hadoop and Hive look up the name of 127.0.0.1.
SERVICE = f"service/localhost@{REALM}"


class Kdc:
    """`keytab` has the keys of `USER` and of `SERVICE`. `config` serves as `KRB5_CONFIG`."""

    def __init__(self, scratch: Path) -> None:
        require_only_loopback()
        self.config, self.keytab = scratch / "krb5.conf", scratch / "all.keytab"
        address = f"{HOST}:{free_port()}"
        self.config.write_text(f"""[libdefaults]
default_realm = {REALM}
udp_preference_limit = 1
dns_lookup_kdc = false
[realms]
{REALM} = {{
    kdc = {address}
    kdc_listen = {address}
    kdc_tcp_listen = {address}
    database_name = {scratch}/principals
    key_stash_file = {scratch}/stash
}}
""")
        self._environment = {
            **os.environ,
            "PATH": f"{os.environ['PATH']}:/usr/sbin",
            "KRB5_CONFIG": str(self.config),
            "KRB5_KDC_PROFILE": str(self.config),
        }
        self._run("kdb5_util", "create", "-s", "-P", "test")
        for principal in (USER, SERVICE):
            self._run("kadmin.local", "addprinc", "-randkey", principal)
            self._run("kadmin.local", "ktadd", "-k", str(self.keytab), principal)
        self._process = subprocess.Popen(["krb5kdc", "-n"], env=self._environment)
        self.jvm_flags = [f"-Djava.security.krb5.conf={self.config}"]
        self.ticket_cache = scratch / "tickets"
        for attempts_left in reversed(range(100)):
            try:
                self._run("kinit", "-kt", str(self.keytab), "-c", str(self.ticket_cache), USER)
                return
            except subprocess.CalledProcessError:
                if not attempts_left:
                    self._process.kill()
                    raise
                time.sleep(0.1)

    def __enter__(self) -> Kdc:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def hadoop_settings(self, protection: str) -> dict[str, object]:
        """For `core-site.xml` and `hdfs-site.xml`."""
        return {
            "hadoop.security.authentication": "kerberos",
            "hadoop.rpc.protection": protection,
            "hadoop.proxyuser.service.hosts": "*",
            "hadoop.proxyuser.service.users": "*",
            "dfs.permissions.enabled": "false",
            "dfs.block.access.token.enable": "true",
            "dfs.data.transfer.protection": protection,
            # Otherwise a DataNode insists on HTTPS for its status page.
            "ignore.secure.ports.for.testing": "true",
            **{f"dfs.{node}node.kerberos.principal": SERVICE for node in ("name", "data")},
            **{f"dfs.{node}node.keytab.file": self.keytab for node in ("name", "data")},
        }

    def metastore_settings(self) -> dict[str, object]:
        """For `hive-site.xml`."""
        return {
            "hive.metastore.sasl.enabled": "true",
            "hive.metastore.kerberos.principal": f"service/_HOST@{REALM}",
            "hive.metastore.kerberos.keytab.file": self.keytab,
        }

    def _run(self, *command: str) -> None:
        subprocess.run(command, env=self._environment, check=True, capture_output=True)
