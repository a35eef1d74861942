"""Reads lines of `ranks:seconds` pairs, and prints the exponents of Extra-P's model of each and its value on so many ranks."""
import sys

from extrap.entities.coordinate import Coordinate
from extrap.entities.measurement import Measurement
from extrap.modelers.single_parameter.basic import SingleParameterModeler

modeler = SingleParameterModeler()
modeler.allow_negative_exponents = True
print("exponent,log_exponent,predicted_s")
for line in sys.stdin:
    pairs = [pair.split(":") for pair in line.split()]
    points = [Measurement(Coordinate(float(ranks)), None, None, [float(seconds)]) for ranks, seconds in pairs]
    function = modeler.model([points])[0].hypothesis.function
    exponents = {term.term_type: float(term.exponent) for term in function.compound_terms[0].simple_terms}
    print(exponents.get("polynomial", 0), exponents.get("logarithm", 0), function.evaluate(float(sys.argv[1])), sep=",")
