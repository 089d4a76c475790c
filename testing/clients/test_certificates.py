"""Clients' certificates, made by the openssl program, through libpq."""

import subprocess

import psycopg
import pytest

AUTHORITY = """[ca]
default_ca = own
[own]
database = {name}.index
default_md = sha256
default_crl_days = 1
crlnumber = {name}.number
"""
RULES = """hostssl all postgres all trust
hostssl all mapped all cert map=staff clientname=DN
hostssl all signed all trust clientcert=verify-ca
hostssl all all all cert
"""


class Certificates:
    def __init__(self, folder):
        self.folder = folder

    def openssl(self, words):
        subprocess.run(["openssl", *words.split()], cwd=self.folder, check=True, capture_output=True)

    def make(self, name, subject, issuer=None, is_authority=False):
        signer = f"-CA {issuer}.crt -CAkey {issuer}.key -set_serial {len(list(self.folder.glob('*.crt')))}"
        self.openssl(
            f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj {subject} -keyout {name}.key "
            f"-out {name}.crt -addext basicConstraints=CA:{str(is_authority).upper()} {signer if issuer else ''}"
        )

    def revoke(self, issuer, *names):
        """Gives the issuer's list of revoked certificates."""
        (self.folder / "ca.conf").write_text(AUTHORITY.format(name=issuer))
        (self.folder / f"{issuer}.index").touch()
        (self.folder / f"{issuer}.number").write_text("01")
        command = f"ca -config ca.conf -cert {issuer}.crt -keyfile {issuer}.key"
        for name in names:
            self.openssl(f"{command} -revoke {name}.crt")
        self.openssl(f"{command} -gencrl -out {issuer}.crl")
        return (self.folder / f"{issuer}.crl").read_text()

    def ask(self, server, user, name, query="SELECT system_user"):
        files = {"sslcert": self.folder / f"{name}.crt", "sslkey": self.folder / f"{name}.key"}
        with psycopg.connect(server.url, user=user, dbname="postgres", sslmode="require", **files) as db:
            return db.execute(query).fetchone()

    def refusal(self, server, user, name):
        with pytest.raises(psycopg.OperationalError) as refusal:
            self.ask(server, user, name)
        return str(refusal.value)


@pytest.fixture
def certificates(tmp_path):
    made = Certificates(tmp_path)
    made.make("root", "/CN=root", is_authority=True)
    made.make("ann", "/O=Shop/CN=ann", "root")
    made.make("bob", "/CN=bob", "root")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/pg_hba.conf").write_text(RULES)
    (tmp_path / "data/pg_ident.conf").write_text('staff "CN=ann,O=Shop" mapped\nstaff /^CN=(.*)$ all\n')
    return made


def test_a_certificate_lets_in_only_whom_it_names(serve, certificates):
    server = serve("data", "-c", "ssl=on", "-c", "ssl_ca_file=../root.crt")
    server.sql("CREATE USER ann; CREATE USER mapped; CREATE USER signed")
    query = "SELECT system_user, client_dn, client_serial, issuer_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    assert certificates.ask(server, "ann", "ann", query) == ("cert:CN=ann,O=Shop", "/O=Shop/CN=ann", 1, "/CN=root")
    assert certificates.ask(server, "mapped", "ann") == ("cert:CN=ann,O=Shop",)
    assert certificates.ask(server, "signed", "bob") == (None,)
    for user in ("ann", "mapped"):
        assert "certificate authentication failed" in certificates.refusal(server, user, "bob")
    for user in ("ann", "signed"):
        assert "requires a valid client certificate" in certificates.refusal(server, user, "none")
    certificates.make("other_root", "/CN=root", is_authority=True)
    certificates.make("other_ann", "/CN=ann", "other_root")
    certificates.refusal(server, "ann", "other_ann")
    assert "certificate was refused" in server.log.read_text()
    rule = "SELECT (type, user_name, auth_method, options)::text FROM pg_hba_file_rules WHERE line_number = 2"
    assert server.sql(rule) == '(hostssl,{mapped},cert,"{map=staff,clientname=DN}")'
    assert server.sql("SELECT array_agg(error IS NULL) FROM pg_ident_file_mappings") == [True, False]


def test_without_an_authority_no_certificate_counts(serve, certificates, trunkline):
    for missing in ("ssl_ca_file=absent", "ssl_crl_file=../root.crt"):
        options = ["-c", "ssl=on", "-c", "ssl_ca_file=../root.crt", "-c", missing]
        assert "could not load" in trunkline("serve", "-D", "data", "-p", "0", "-k", "", *options, status=1)
    server = serve("data", "-c", "ssl=on")
    server.sql("CREATE USER ann")
    assert "requires a valid client certificate" in certificates.refusal(server, "ann", "ann")


def test_a_reload_takes_up_revocations(serve, certificates, tmp_path):
    certificates.make("branch", "/CN=branch", "root", is_authority=True)
    certificates.make("cy", "/CN=cy", "branch")
    (tmp_path / "both.pem").write_text((tmp_path / "root.crt").read_text() + (tmp_path / "branch.crt").read_text())
    (tmp_path / "lists.pem").write_text(certificates.revoke("root") + certificates.revoke("branch"))
    server = serve("data", "-c", "ssl=on", "-c", "ssl_ca_file=../both.pem", "-c", "ssl_crl_file=../lists.pem")
    server.sql("CREATE USER ann; CREATE USER bob; CREATE USER cy")
    for user in ("bob", "cy"):
        assert certificates.ask(server, user, user) == (f"cert:CN={user}",)
    (tmp_path / "lists.pem").write_text(certificates.revoke("root", "bob", "branch") + certificates.revoke("branch"))
    server.sql("SELECT pg_reload_conf()")
    for user in ("bob", "cy"):
        certificates.refusal(server, user, user)
    assert certificates.ask(server, "ann", "ann") == ("cert:CN=ann,O=Shop",)


def test_an_authority_that_has_expired_lets_nobody_in(serve, certificates):
    certificates.openssl("x509 -in root.crt -signkey root.key -days -1 -out expired.pem")
    server = serve("data", "-c", "ssl=on", "-c", "ssl_ca_file=../expired.pem")
    server.sql("CREATE USER ann")
    assert "requires a valid client certificate" in certificates.refusal(server, "ann", "ann")
    assert "has expired" in server.log.read_text()
