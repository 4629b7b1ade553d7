"""Three parallel branches, and a sub-workflow.

stretto run examples/typed/page.py --input '{"movie_id": 7}'
"""

from dataclasses import dataclass

from stretto import all_of, fork, parallel_map, task, workflow

LANGUAGES = ["de", "fr"]


@dataclass
class Details:
    title: str
    needs_review: bool


@dataclass
class Page:
    title: str
    artwork: str
    cast: list[str]
    translations: list[str]


@task
def get_title(movie_id: int) -> str:
    return "metropolis"


@task
def enrich(title: str) -> Details:
    return Details(title.title(), needs_review=True)


@task
def get_artwork(movie_id: int) -> str:
    return f"posters/{movie_id}.jpg"


@task
def get_cast(movie_id: int) -> list[str]:
    return ["Maria", "Freder"]


@task
def flag_for_review(movie_id: int) -> None:
    print(f"Movie {movie_id} needs a review.")


@task
def translate(title: str, language: str) -> str:
    return f"{language}/{title}"


@task
def publish_page(details: Details, art: str, cast: list[str], translations: list[str]) -> Page:
    return Page(details.title, art, cast, translations)


@workflow
def localize_page(title: str) -> list[str]:
    return parallel_map(lambda language: translate(title, language), LANGUAGES)


@workflow
def prepare_page(movie_id: int) -> Page:
    details, art, cast = all_of(
        fork(lambda: enrich(get_title(movie_id))),
        fork(lambda: get_artwork(movie_id)),
        fork(lambda: get_cast(movie_id)),
    )
    if details.needs_review:
        flag_for_review(movie_id)
    return publish_page(details, art, cast, localize_page(details.title))
