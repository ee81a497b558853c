import asyncio
import os

import pytest
from dshd.harness.api.client import DshClient
from dshd.harness.api.errors import CallFailedError, NoResponseError
from dshd.harness.api.gateway import Gateway
from dshd.harness.api.types import make_text_content
from rig.receiver import Receiver


def test_a_dsh_that_has_ended_gives_no_answer_to_whoever_still_asks():
    async def ask_after_the_end():
        gateway = Gateway("http://127.0.0.1:1")
        await gateway.close()
        await gateway.get_root_status(1)

    with pytest.raises(NoResponseError, match="dsh has exited"):
        asyncio.run(ask_after_the_end())


def test_a_prompt_that_names_a_file_which_is_not_utf_8_is_sent():
    async def prompt(origin):
        gateway = Gateway(origin)
        with pytest.raises(CallFailedError):  # the receiver is no dsh
            await DshClient(gateway).send_prompt(
                "chat", make_text_content(os.fsdecode(b"\xe5\xaf\xbc caf\xe9.txt")), "id"
            )
        await gateway.close()

    with Receiver() as receiver:
        asyncio.run(prompt(receiver.url))
    assert receiver.taken[0]["payload"]["args"]["request"]["content"] == make_text_content("导 caf?.txt")


def test_a_login_link_with_a_token_is_never_replaced_by_one_without():
    gateway = Gateway("http://127.0.0.1:1")
    gateway.set_login_url("http://127.0.0.1:1/?token=secret")

    gateway.set_login_url("https://127.0.0.2:2")
    gateway.advertised_url = "https://proxy.example/ui/"

    assert gateway.login_url == "https://127.0.0.2:2/?token=secret"
    assert gateway.browser_url == "https://proxy.example/ui/?token=secret"
