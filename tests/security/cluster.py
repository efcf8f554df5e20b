"""A broker with TLS, SASL and ACLs, and an OAuth token endpoint for it."""

import base64
import contextlib
import datetime
import ipaddress
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.kafka.broker import JavaCluster, free_port
from tests.kafka.topics import eventually

USER, PASSWORD = "driftline", "correct-horse"
LOGINS = "org.apache.kafka.common.security"


@dataclass
class Secured:
    open: str
    """A listener on which anyone may do anything, for setting up."""
    secure: str
    misadvertised: str
    advertised: str
    certificate: Path
    keystore: Path

    def login(self, mechanism="SCRAM-SHA-512"):
        return {
            "bootstrap.servers": self.secure,
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.certificate),
            "sasl.mechanism": mechanism,
            "sasl.username": USER,
            "sasl.password": PASSWORD,
        }

    def grant(self, kind, name, pattern, operations):
        admin = AdminClient({"bootstrap.servers": self.open})
        resource = ResourceType[kind], name, ResourcePatternType[pattern], f"User:{USER}", "*"
        for operation in operations:
            rule = *resource, AclOperation[operation], AclPermissionType.ALLOW
            for answer in admin.create_acls([AclBinding(*rule)]).values():
                answer.result()
            eventually(lambda rule=rule: admin.describe_acls(AclBindingFilter(*rule)).result())


def self_signed(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test broker")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "certificate.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "keystore.pem").write_bytes(private + certificate.public_bytes(pem))
    return folder / "certificate.pem", folder / "keystore.pem"


@contextlib.contextmanager
def secured_cluster(folder):
    certificate, keystore = self_signed(folder)
    secure, misadvertised, advertised = (f"127.0.0.1:{free_port()}" for _ in range(3))
    modules = {
        "scram-sha-512": "scram.ScramLoginModule required",
        "plain": f'plain.PlainLoginModule required user_{USER}="{PASSWORD}"',
        "oauthbearer": "oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker"',
    }

    def configure(settings):
        settings["listeners"] += f",SECURE://{secure},LOST://{misadvertised}"
        settings["advertised.listeners"] += f",SECURE://{secure},LOST://{advertised}"
        settings["listener.security.protocol.map"] += ",SECURE:SASL_SSL,LOST:PLAINTEXT"
        settings["sasl.enabled.mechanisms"] = ",".join(modules).upper()
        for mechanism, module in modules.items():
            settings[f"listener.name.secure.{mechanism}.sasl.jaas.config"] = f"{LOGINS}.{module};"
        settings["ssl.keystore.type"] = "PEM"
        settings["ssl.keystore.location"] = keystore
        settings["authorizer.class.name"] = (
            "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
        )
        settings["super.users"] = "User:ANONYMOUS"
        settings["auto.create.topics.enable"] = "true"

    scram = ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"]
    with JavaCluster(configure=configure, format_options=scram) as cluster:
        yield Secured(cluster.bootstrap, secure, misadvertised, advertised, certificate, keystore)


class TokenEndpoint(BaseHTTPRequestHandler):
    """Gives unsigned tokens, which a broker without an identity provider accepts."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        claims = {"sub": USER, "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}
        parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
        token = "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        self.send_response(200 if self.headers["Authorization"] == f"Basic {login}" else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token}).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def token_endpoint():
    with HTTPServer(("127.0.0.1", 0), TokenEndpoint) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/token"
        finally:
            server.shutdown()
