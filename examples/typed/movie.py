"""Get a movie, then wrap it.

stretto run examples/typed/movie.py --input '{"movie_id": 7}'
"""

from dataclasses import dataclass

from stretto import awaited, task, workflow


@dataclass
class Movie:
    title: str
    year: int


@dataclass
class Card:
    text: str


@task
async def get_movie(movie_id: int) -> Movie:
    return Movie("Metropolis", 1927)


@task
def wrap_movie(title: str, year: int) -> Card:
    return Card(f"{title} ({year})")


@workflow
def movie_card(movie_id: int) -> Card:
    movie = awaited(get_movie(movie_id))
    return wrap_movie(movie.title, movie.year)
