"""The rule is asked, and nothing here binds a socket."""

import pytest

from stretto_access.errors import BadSettings
from stretto_access.listening import Listening
from stretto_access.tls import PeerTls, ServerTls
from support.certificates import make_certificates

TLS = ServerTls("certificate.pem", "key.pem")


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.8.8", "::1", "localhost"])
def test_loopback_needs_nothing(host):
    assert Listening(host=host).check(has_tokens=False) is None


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "2001:db8::1"])
def test_any_other_address_needs_tokens_and_tls_or_a_proxy(host):
    with pytest.raises(BadSettings, match=r"a token file.*and TLS"):
        Listening(host=host).check(has_tokens=False)
    with pytest.raises(BadSettings, match="needs TLS, or proxy_ends_tls"):
        Listening(host=host).check(has_tokens=True)
    for private in (Listening(host=host, tls=TLS), Listening(host=host, proxy_ends_tls=True)):
        private.check(has_tokens=True)
        with pytest.raises(BadSettings, match="needs a token file"):
            private.check(has_tokens=False)


@pytest.mark.parametrize("host", ["", "0", "localhost.example", "[::1]", "127.0.0.1:80"])
def test_a_host_must_be_an_address(host):
    with pytest.raises(BadSettings, match="not an IP address"):
        Listening(host=host, tls=TLS).check(has_tokens=True)


def test_tls_files_that_cannot_work_are_named(tmp_path):
    one, two = make_certificates(tmp_path / "one"), make_certificates(tmp_path / "two")
    for settings, named in (
        (ServerTls(str(one.certificate), str(two.key)), two.key),
        (ServerTls(str(one.certificate), str(one.key), str(tmp_path / "no.pem")), "no.pem"),
        (PeerTls(str(one.key)), one.key),
    ):
        with pytest.raises(BadSettings, match=f"{named}.* cannot be used"):
            settings.credentials()
