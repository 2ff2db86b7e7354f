"""Simulation studies, drawn and analysed on the device."""

from jaxaft.simulation.analyses import Fitting, Selecting
from jaxaft.simulation.entry import simulate
from jaxaft.simulation.scenario import Sample, Scenario
