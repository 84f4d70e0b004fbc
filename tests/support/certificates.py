"""Certificates for loopback servers and their clients, made with openssl."""

import collections

from support.programs import run

Identity = collections.namedtuple("Identity", "certificate key")


def make_identity(folder, name, issuer=None):
    """An authority, or with an issuer a certificate for 127.0.0.1 that suits either end."""
    made = Identity(folder / f"{name}.crt", folder / f"{name}.key")
    argv = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
    argv += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    if issuer:
        argv += ["-CA", issuer.certificate, "-CAkey", issuer.key]
        argv += ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"]
    else:
        argv += ["-addext", "keyUsage=critical,keyCertSign"]
    run(*argv, "-out", made.certificate, "-keyout", made.key)
    return made
