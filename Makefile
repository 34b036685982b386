MICROMAMBA ?= micromamba
BIN := .venv/bin
GAZEBO := gz-sim9 gz-sim9-python gz-transport14-python gz-msgs11-python gz-math8-python
QUICK := $(addprefix test/,core robot samples scenarios init control estimation plants)

# A sourced ROS brings its own rclpy, and the wheels of `standalone` would crash beside it.
ifdef ROS_DISTRO
PYTHON ?= python3
VENV_OPTIONS := --system-site-packages
PACKAGE := '.[sourced]'
else
# rclpy and Pinocchio have no wheels yet for a Python later than this one.
PYTHON ?= $(shell command -v python$(file < .python-version) || echo python3)
PACKAGE := '.[standalone,arms]'
endif

.PHONY: demo test test-all quick lint compile gazebo docs

demo: compile
	$(BIN)/ct-adapt run van_der_pol --out out/demo

# Node tests mostly wait, so three workers keep two cores busy.
test: lint compile
	$(BIN)/python -m pytest -n 3 --dist worksteal -m 'not slow'

test-all: lint compile
	$(BIN)/python -m pytest -n 3 --dist worksteal

# The core's tests, which start no node and no simulator.
quick: lint compile
	$(BIN)/python -m pytest -n 2 -m 'not slow' $(QUICK)

lint: .venv/installed-for-tests
	$(BIN)/ruff check . scripts/*
	$(BIN)/ruff format --check . scripts/*
	$(BIN)/mypy

compile: .venv/installed
	$(BIN)/python -m ct_adapt compile

gazebo: .gazebo/bin/gz

# Fills in the docs' tables of settings.
docs: .venv/installed
	$(BIN)/python docs/settings_tables.py

.venv/installed: setup.py
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv
	$(BIN)/pip install --quiet --editable $(PACKAGE)
	touch $@

.venv/installed-for-tests: .venv/installed requirements-dev.txt
	$(BIN)/pip install --quiet --no-compile --requirement requirements-dev.txt --editable '.[train,arms,test]'
	touch $@

.gazebo/bin/gz:
	$(MICROMAMBA) create --yes --quiet --prefix $(CURDIR)/.gazebo --channel conda-forge $(GAZEBO)
