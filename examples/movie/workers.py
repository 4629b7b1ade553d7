from stretto import task


@task
async def get_movie(movieId: int) -> dict[str, object]:
    return {"id": movieId, "title": "Metropolis", "year": 1927}


@task
def wrap_movie(title: str, year: int) -> dict[str, str]:
    return {"card": f"{title} ({year})"}
