"""What a wheel could get wrong, since it brings its own libraries."""

import http.server
import ssl
import subprocess
import sys
import threading

import mnisttrain as mt
import pytest


def test_a_download_trusts_the_users_certificates_and_no_others(monkeypatch):
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key -out cert"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(certify.split() + names, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert", "key")
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.delenv("MNISTTRAIN_OFFLINE")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("MNISTTRAIN_MIRROR", f"https://127.0.0.1:{server.server_port}")
        with pytest.raises(RuntimeError, match="self.signed certificate"):
            mt.train(dataset="kmnist")
        monkeypatch.setenv("SSL_CERT_FILE", "cert")
        with pytest.raises(RuntimeError, match="404"):  # the server has no files, but was believed
            mt.train(dataset="kmnist")
        server.shutdown()


def test_importing_it_imports_no_large_library():
    code = "import sys, mnisttrain; assert not {'torch', 'numba', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_public_name_has_a_docstring():
    assert all(getattr(mt, name).__doc__ for name in dir(mt))
