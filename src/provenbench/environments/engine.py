"""The local Docker engine, with its failures as messages."""

import contextlib
from collections.abc import Iterator

import docker
import docker.errors
import requests

from provenbench.model.errors import MachineFault


@contextlib.contextmanager
def engine() -> Iterator[docker.DockerClient]:
    try:
        with contextlib.closing(docker.from_env(version="auto", timeout=600)) as client:
            if not client.api.base_url.startswith("http+docker://localhost"):
                raise MachineFault(
                    "Docker's context or DOCKER_HOST is another machine; "
                    "a target needs a local engine"
                )
            yield client
    except docker.errors.ImageNotFound as error:
        raise MachineFault(f"Docker: {error.explanation}; the next sweep builds it again") from None
    except docker.errors.APIError as error:
        raise MachineFault(f"Docker refused: {error.explanation}") from None
    except (docker.errors.DockerException, requests.RequestException) as error:
        raise MachineFault(
            f"the Docker engine does not answer ({error}); start it, or set `runtime: prefix`"
        ) from None
