"""For mypy. Each line that it must reject ends with the error's code."""

from typing import assert_type

from encode import encode, poll_job
from movie import Card, get_movie, movie_card, wrap_movie
from page import Page, get_artwork, get_cast, localize_page, prepare_page
from squares import square

from stretto import BlockingClient, Client, all_of, awaited, fork, parallel_map, task_stub
from stretto.testing import Rehearsal


@task_stub
def charge(cents: int) -> str:
    raise NotImplementedError


def in_a_workflow(movie_id: int) -> Card:
    movie = awaited(get_movie(movie_id))
    wrap_movie(movie.year, 1927)  # arg-type
    wrap_movie(movie.title)  # call-arg
    wrap_movie(movie.name, 1927)  # attr-defined
    wrap_movie(get_movie(7).title, 1927)  # attr-defined
    wrap_movie(poll_job("job")["quality"], 1927)  # arg-type
    charge("7")  # arg-type
    localize_page(movie_id)  # arg-type
    art, cast = all_of(fork(lambda: get_artwork(7)), fork(lambda: get_cast(7)))
    assert_type((art, cast), tuple[str, list[str]])
    assert_type(parallel_map(square, [1]), list[int])
    assert_type(parallel_map(lambda n: get_artwork(n + 1), [1]), list[str])
    parallel_map(get_artwork, cast)  # arg-type
    return art  # return-value


async def in_a_client(client: Client, blocking: BlockingClient) -> None:
    run = await client.start(prepare_page, 7)
    assert_type(await run.result(), Page)
    assert_type(await client.execute(encode.with_options(priority=1), source="a"), str)
    assert_type(blocking.start(movie_card, 7).result(), Card)
    assert_type(Rehearsal().run(movie_card, 7), Card)
    await client.start("by_name", {"id": 7}, priority=1)
    await client.start(prepare_page, "7")  # call-overload
    blocking.execute(movie_card, movie=7)  # call-overload
    Rehearsal().run(movie_card, "7")  # arg-type
