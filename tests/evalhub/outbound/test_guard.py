"""The rule alone. Nothing here opens a connection."""

from ipaddress import ip_network

import pytest

from evalhub.outbound.guard import why_refused

EVERYTHING = [ip_network("0.0.0.0/0"), ip_network("::/0")]


@pytest.mark.parametrize(
    "address",
    [
        *["169.254.169.254", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::", "fe80::1"],
        *["fd00:ec2::254", "100.100.100.200", "168.63.129.16", "0.0.0.0", "::", "224.0.0.1"],
    ],
)
def test_some_addresses_cannot_be_allowed(address):
    assert why_refused(address, EVERYTHING).endswith(("never calls", "not the address of one machine"))


@pytest.mark.parametrize(
    "address", ["127.0.0.1", "::1", "::ffff:10.0.0.1", "192.168.1.1", "100.64.0.1", "fd12::1"]
)
def test_a_private_address_needs_allowing(address):
    assert "EVALHUB_ALLOWED_NETWORKS" in why_refused(address, [ip_network("172.16.0.0/12")])
    assert why_refused(address, EVERYTHING) is None


def test_a_public_address_is_allowed():
    assert why_refused("93.184.215.14", []) is None
