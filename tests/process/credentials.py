"""Certificates and a token for a cluster on loopback."""

import secrets
import subprocess
from pathlib import Path


def openssl(folder: Path, *arguments: str) -> None:
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
    command = ["openssl", "req", "-x509", "-days", "2", *key, *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


class Credentials:
    """An authority, a certificate of its making, and a token."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ca = folder / "ca.pem"
        self.token = secrets.token_hex(16)
        self.token_file = folder / "token"
        self.token_file.write_text(self.token + "\n")
        openssl(folder, "-subj", "/CN=authority", "-keyout", "ca.key", "-out", "ca.pem")
        self.cert, self.key = self.issue("shared", "DNS:localhost,IP:127.0.0.1")

    def issue(self, name: str, names: str) -> tuple[Path, Path]:
        """Gives a server's certificate and its key."""
        openssl(
            self.folder,
            *["-CA", "ca.pem", "-CAkey", "ca.key", "-subj", f"/CN={name}"],
            *["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:false"],
            *["-addext", "extendedKeyUsage=serverAuth"],
            *["-keyout", f"{name}.key", "-out", f"{name}.pem"],
        )
        return self.folder / f"{name}.pem", self.folder / f"{name}.key"

    def variables(self) -> dict[str, str]:
        return {
            "TENON_TLS_CERT": str(self.cert),
            "TENON_TLS_KEY": str(self.key),
            "TENON_TLS_CA": str(self.ca),
            "TENON_TOKEN_FILE": str(self.token_file),
        }
