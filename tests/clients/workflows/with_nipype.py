import os
import sys

os.environ["NIPYPE_NO_ET"] = os.environ["NO_ET"] = "1"  # no check for updates

from nipype import Function, Node, Workflow


def square(number):
    if number < 0:
        raise ValueError("cannot square that")
    return number**2


def save(number, path):
    with open(path, "w") as file:
        file.write(str(number))


first, second = Node(Function(function=square), "square"), Node(Function(function=save), "save")
first.inputs.number, second.inputs.path = int(sys.argv[2]), os.path.abspath("result.txt")
workflow = Workflow("squares", base_dir=os.getcwd())
workflow.connect(first, "out", second, "number")
workflow.run(plugin=sys.argv[1])
