"""Only holders of the key take part, and nobody on the wire learns names or payload."""
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.e2e.harness import Service, on_lanes, wait_until

SECRET_NAME = "unannounced-sequel"
SECRET_LINE = b"the butler did it. "


@pytest.mark.sanitize
def test_a_key_of_another_service_gets_nothing(site):
    """Seen from the client, this is also a server that does not hold the key."""
    site.write({"a.raw": 5000})
    other = Service(site.receiver, site.far / "other")
    outcome = site.send("a.raw", "--key", other.state / "client.key").expect(3)
    assert (outcome.kinds, outcome.report["bytes_sent"]) == (["not_admitted"], 0)
    assert site.landed() == {} and site.service.metric("framewire_received_bytes_total") == 0
    site.send("a.raw").expect(0)


@pytest.mark.sanitize
def test_a_server_with_only_a_certificate_is_told_nothing(site):
    site.write({SECRET_NAME: 5000})
    certificate = site.far / "certificate.pem"
    site.receiver.run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
                      "-subj", "/CN=127.0.0.1", "-keyout", certificate, "-out", certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)

    def first_words(listener):
        connection, _ = listener.accept()
        connection.settimeout(30)
        try:
            with context.wrap_socket(connection, server_side=True) as secured:
                return secured.recv(4096)
        except (ssl.SSLError, ConnectionError):
            return b""

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(30)
        heard = pool.submit(first_words, listener)
        # Even a certificate that this client's OpenSSL trusts is no substitute for the key.
        outcome = site.send(SECRET_NAME, to=site.service.url(port=listener.getsockname()[1]),
                            env={"SSL_CERT_FILE": str(certificate)})
        assert heard.result() == b""
    assert outcome.expect(3).kinds == ["not_admitted"]


def test_keys_are_private_and_found_in_the_documented_order(site):
    assert (site.service.state / "client.key").stat().st_mode & 0o077 == 0
    site.write({"a.raw": 1})
    site.send("a.raw", "--key", site.key, env={"FRAMEWIRE_KEY": str(site.near / "missing")}).expect(0)

    unset = ["env", "--unset=FRAMEWIRE_KEY", "--unset=XDG_CONFIG_HOME"]
    assert site.send("a.raw", prefix=unset).expect(3).kinds == ["no_key"]
    default = site.near / ".config/framewire/client.key"
    default.parent.mkdir(parents=True)
    site.key.rename(default)
    site.send("a.raw", prefix=unset).expect(0)


@pytest.mark.sanitize
def test_strangers_on_the_port_do_not_disturb_a_job(site):
    site.write({"a.raw": 5000})
    address = (site.service.address, site.service.port)
    with socket.create_connection(address) as _silent, socket.create_connection(address) as browser:  # noqa: F841
        browser.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n" * 4)
        site.send("a.raw", timeout=15).expect(0)
    site.assert_all_landed()


@on_lanes("rxe")
@pytest.mark.parametrize("transport", ["rdma", "tcp"])
def test_a_capture_shows_neither_names_nor_payload(bare_site, transport):
    site, payload = bare_site, SECRET_LINE * 10_000
    site.serve("--allow-unencrypted")
    site.write({f"{SECRET_NAME}/{SECRET_NAME}.raw": payload})

    def captured(folder, *flags):
        file = site.far / f"{folder}.pcap"
        with site.receiver.spawn("tcpdump", "-i", "eth0", "-Z", "root", "-B", 32768, "-U", "--immediate-mode",
                                 "-w", file) as tcpdump:
            tcpdump.wait_for_output("listening on")
            site.send(SECRET_NAME, *flags, to=f"{SECRET_NAME}-{folder}", transport=transport).expect(0)
            wait_until(lambda: site.receiver.call(Path.stat, file).st_size > len(payload))
            tcpdump.signal(signal.SIGINT)
            assert "\n0 packets dropped by kernel" in tcpdump.wait().stderr
        return site.receiver.call(Path.read_bytes, file)

    default = captured("default")
    assert SECRET_LINE not in default and SECRET_NAME.encode() not in default
    # This half shows that the capture can see payload.
    clear = captured("clear", "--no-encrypt")
    assert SECRET_LINE in clear and SECRET_NAME.encode() not in clear
