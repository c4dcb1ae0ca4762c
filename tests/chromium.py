"""Starts the system's Chromium without a screen or a network."""

import os
import shutil

from selenium import webdriver

PROGRAM, DRIVER = map(shutil.which, ("chromium", "chromedriver"))
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking"


def launch():
    os.environ["SE_AVOID_STATS"] = os.environ["SE_OFFLINE"] = "true"
    options = webdriver.ChromeOptions()
    options.binary_location = PROGRAM
    for flag in [
        *FLAGS.split(),
        "disable-component-update",
        "disable-sync",
        "window-size=1300,900",
        *["no-sandbox"] * (os.geteuid() == 0),
    ]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(DRIVER))
