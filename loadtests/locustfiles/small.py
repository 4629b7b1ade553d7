"""Each user runs workflows of 10 tasks, one after another."""

from locust import task

from locustfiles.common import StrettoUser


class Small(StrettoUser):
    @task
    def sequence(self) -> None:
        self.run_sequence(every=10)
