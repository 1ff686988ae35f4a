"""A model behind FastAPI: MODEL=my-model uvicorn --factory serve:make_app"""

import asyncio
import contextlib
import logging
import os
from typing import Annotated

from fastapi import FastAPI, Query

import ensemble


def make_app(folder=None, seconds_between_checks=5.0):
    folder = folder or os.environ["MODEL"]

    def load():
        saved_at = ensemble.saved_at(folder)  # first, so that an update during the load is noticed
        app.state.model = ensemble.load(folder).warm()  # requests get the old model until this is done
        app.state.saved_at = saved_at

    async def follow_updates():
        while True:
            await asyncio.sleep(seconds_between_checks)
            try:
                if ensemble.saved_at(folder) != app.state.saved_at:
                    await asyncio.to_thread(load)
            except ensemble.EnsembleError as error:
                logging.warning("Keeping the old model: %s", error)

    @contextlib.asynccontextmanager
    async def lifespan(_):
        load()
        follower = asyncio.create_task(follow_updates())
        yield
        follower.cancel()

    app = FastAPI(lifespan=lifespan)

    @app.get("/recommend")
    def recommend(user: Annotated[str, Query(pattern=r"\S")], n: Annotated[int, Query(ge=1, le=100)] = 10):
        return app.state.model.recommend(user, n)[["item", "score"]].to_dict("records")

    return app
