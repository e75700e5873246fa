from toil.common import Toil
from toil.job import Job

SMALL = {"memory": "500M", "cores": 1, "disk": "10M"}


def square(number):
    return number**2


def add_up(job, upto):
    if upto < 0:
        raise ValueError("there is nothing to add up")
    squares = [job.addChildFn(square, number, **SMALL).rv() for number in range(1, upto + 1)]
    return job.addFollowOnFn(total, squares, **SMALL).rv()


def total(squares):
    return sum(squares)


if __name__ == "__main__":
    parser = Job.Runner.getDefaultArgumentParser()
    parser.add_argument("--upto", type=int)
    options = parser.parse_args()
    with Toil(options) as toil:
        print("sum", toil.start(Job.wrapJobFn(add_up, options.upto, **SMALL)))
