import pytest

from rigs.robots import model_of, posterior_of


@pytest.fixture
def posterior():
    return posterior_of("pendulum_posterior")


@pytest.fixture
def model():
    return model_of("pendulum_model", "pendulum_posterior")
