import pytest

from forewarn_common.net.http import HttpClient


@pytest.fixture
async def http():
    client = HttpClient()
    yield client
    await client.close()
