import pytest

from forewarn_alerting.http import HttpClient


@pytest.fixture
async def http():
    client = HttpClient()
    yield client
    await client.close()
