"""statsforecast's AutoETS for competitions.py, which runs this in another environment: JSON in, JSON out."""

import json
import sys
import time

import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import AutoETS

if __name__ == "__main__":
    task = json.load(sys.stdin)
    rows = [(number, *row) for number, history in enumerate(task["histories"]) for row in enumerate(history)]
    table = pd.DataFrame(rows, columns=["unique_id", "ds", "y"])
    started = time.perf_counter()
    peer = StatsForecast([AutoETS(season_length=task["period"])], freq=1, n_jobs=-1)
    forecasts = peer.forecast(df=table, h=task["horizon"])["AutoETS"].to_numpy().reshape(-1, task["horizon"])
    print(json.dumps({"forecasts": forecasts.tolist(), "seconds": time.perf_counter() - started}))
