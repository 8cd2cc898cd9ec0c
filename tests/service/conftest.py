import uuid

import psycopg
import pytest
from fastapi.testclient import TestClient
from service.support import start_postgresql

from steadyarm.live.stored import Store
from steadyarm.service import create_app


@pytest.fixture(scope="session")
def cluster():
    with (
        start_postgresql() as directory,
        psycopg.connect(host=directory, user="tester", dbname="postgres", autocommit=True) as admin,
    ):
        yield admin


@pytest.fixture
def postgresql_url(cluster):
    name = f"test_{uuid.uuid4().hex}"
    cluster.execute(f"CREATE DATABASE {name}")
    yield f"postgresql://tester@/{name}?host={cluster.info.host}"
    # Files are deleted much faster before the kernel has written them back.
    cluster.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'experiments.db'}"


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def store(sqlite_url):
    with Store(sqlite_url) as store:
        yield store


@pytest.fixture
def client(store):
    """A client of a service that has the experiment "news"."""
    with TestClient(create_app(store), base_url="http://localhost") as client:
        body = {"name": "news", "policy": "thompson", "arms": ["a", "b"], "seed": 1}
        assert client.post("/experiments", json=body).status_code == 201
        yield client
