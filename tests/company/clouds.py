"""Makes the same calls through a cloud's own SDK and through the gateway, and compares them."""

import base64
import json
import struct
import subprocess
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

URL = "http://127.0.0.1:8099"
ARN = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.claude-v1:0"
KEY, SECRET, SESSION = "a-dummy-api-key", "a-dummy-secret-key", "a-dummy-session-token"
ACCOUNT = "runnerd@shop.example.com"
MESSAGE = {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "text", "text": "Héllo"}],
    "usage": {"input_tokens": 10, "output_tokens": 5},
}
EVENTS = [
    {"type": "message_start", "message": {**MESSAGE, "content": []}},
    {
        "type": "content_block_start",
        "index": 0,
        "content_block": {"type": "text", "text": ""},
    },
    {
        "type": "content_block_delta",
        "index": 0,
        "delta": {"type": "text_delta", "text": "Héllo"},
    },
    {
        "type": "message_delta",
        "delta": {"stop_reason": "end_turn"},
        "usage": {"output_tokens": 5},
    },
    {"type": "message_stop"},
]
requests = []


def frame(headers, payload):
    """One message of AWS's event stream."""
    head = b"".join(
        bytes([len(name)])
        + name.encode()
        + struct.pack(">BH", 7, len(value))
        + value.encode()
        for name, value in headers.items()
    )
    body = json.dumps(payload).encode()
    start = struct.pack(">II", 16 + len(head) + len(body), len(head))
    whole = start + struct.pack(">I", zlib.crc32(start)) + head + body
    return whole + struct.pack(">I", zlib.crc32(whole))


def answer(path, headers, body):
    if b"Refuse" in body:
        names = ["x-amz-security-token", "api-key", "authorization"]
        text = "Denied to " + next(headers[name] for name in names if name in headers)
        return (
            403,
            "application/json",
            {"message": text} if "/model/" in path else {"error": {"message": text}},
        )
    if path.endswith("invoke-with-response-stream"):
        chunk = {
            ":message-type": "event",
            ":event-type": "chunk",
            ":content-type": "application/json",
        }
        frames = [
            frame(chunk, {"bytes": base64.b64encode(json.dumps(it).encode()).decode()})
            for it in EVENTS
        ]
        if b"Throttle" in body:
            kind = {
                ":message-type": "exception",
                ":exception-type": "throttlingException",
            }
            frames = [frame(kind, {"message": "Slow down"})]
        return 200, "application/vnd.amazon.eventstream", b"".join(frames)
    if path.endswith("streamRawPredict"):
        return (
            200,
            "text/event-stream",
            "".join(
                f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in EVENTS
            ).encode(),
        )
    if "count-tokens" in path:
        return (
            200,
            "application/json",
            {"inputTokens" if "/model/" in path else "input_tokens": 7},
        )
    if "/chat/" in path:
        usage = {"prompt_tokens": 10, "completion_tokens": 5}
        return (
            200,
            "application/json",
            {"choices": [{"message": {"content": "Héllo"}}], "usage": usage},
        )
    return 200, "application/json", MESSAGE


class Cloud(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        requests.append((self.path, headers, body))
        status, kind, reply = answer(self.path, headers, body)
        reply = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        for at in range(0, len(reply), 50):
            self.wfile.write(reply[at : at + 50])


def say(text):
    return [{"role": "user", "content": text}]


def refusal(call):
    try:
        call()
    except Exception as error:  # noqa: BLE001
        return error
    raise AssertionError("the call was not refused")


def call(case, client, model):
    """Returns the error of the one call that the cloud refuses."""
    if case.startswith("azure"):
        chat = client.chat.completions.create
        assert (
            chat(model=model, messages=say("Hi")).choices[0].message.content == "Héllo"
        )
        assert client.responses.create(model=model, input="Hi").usage.output_tokens == 5
        return refusal(lambda: chat(model=model, messages=say("Refuse")))
    ask = {"model": model, "max_tokens": 9, "messages": say("Hi")}
    assert (
        client.beta.messages.create(**ask, betas=["one", "two"]).content[0].text
        == "Héllo"
    )
    with client.messages.stream(**ask) as stream:
        assert stream.get_final_text() == "Héllo"
    assert (
        client.messages.count_tokens(model=model, messages=say("Hi")).input_tokens == 7
    )
    return refusal(lambda: client.messages.create(**{**ask, "messages": say("Refuse")}))


def agent(case):
    if case.startswith("azure"):
        import openai

        error = call(case, openai.OpenAI(), "gpt")
    else:
        import anthropic

        client = anthropic.Anthropic()
        error = call(case, client, "claude")
        assert (
            refusal(
                lambda: client.messages.create(model="../x", max_tokens=9, messages=[])
            ).status_code
            == 400
        )
        older = {"anthropic-version": "2023-06-01"}
        refusal(
            lambda: client.messages.create(
                model="claude",
                max_tokens=9,
                messages=say("Refuse"),
                extra_headers=older,
            )
        )
        if case.startswith("bedrock"):
            stream = client.messages.create(
                model="claude", max_tokens=9, messages=say("Throttle"), stream=True
            )
            assert "rate_limit_error" in str(refusal(lambda: list(stream)))
    assert (
        error.status_code == 403
        and "[masked]" in str(error)
        and "dummy" not in str(error)
    ), error


def direct(case):
    """The cloud's own client, its name for the model, and the text of the key file."""
    if case.startswith("azure"):
        import openai

        if case == "azure":
            client = openai.OpenAI(
                base_url=f"{URL}/openai/v1/",
                api_key=KEY,
                default_headers={"api-key": KEY},
            )
        else:
            client = openai.AzureOpenAI(
                azure_endpoint=URL, api_key=KEY, api_version="2025-04-01-preview"
            )
        return client, "deployed", KEY
    import anthropic

    if case == "vertex":
        pem = subprocess.run(
            ["openssl", "genrsa", "2048"], capture_output=True, text=True, check=True
        ).stdout
        key = {
            "type": "service_account",
            "project_id": "shop",
            "private_key_id": "1",
            "private_key": pem,
            "client_email": ACCOUNT,
        }
        client = anthropic.AnthropicVertex(
            region="europe-west1",
            project_id="shop",
            access_token=KEY,
            base_url=f"{URL}/v1",
        )
        return client, "claude@20260101", json.dumps(key, indent=2)
    if case == "bedrock-key":
        return (
            anthropic.AnthropicBedrock(
                api_key=KEY, aws_region="eu-west-1", base_url=URL
            ),
            ARN,
            KEY,
        )
    login = {
        "aws_access_key": "AKIDEXAMPLE",
        "aws_secret_key": SECRET,
        "aws_session_token": SESSION,
    }
    file = f"[default]\naws_access_key_id = AKIDEXAMPLE\naws_secret_access_key={SECRET}\naws_session_token = {SESSION}"
    return (
        anthropic.AnthropicBedrock(**login, aws_region="eu-west-1", base_url=URL),
        ARN,
        file,
    )


def check_signature(path, headers, body):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    fields = dict(
        part.split("=")
        for part in headers["authorization"].split(" ", 1)[1].split(", ")
    )
    signed = {name: headers[name] for name in fields["SignedHeaders"].split(";")}
    assert {"host", "x-amz-date", "x-amz-security-token"} <= set(signed)
    request = AWSRequest("POST", URL + path, signed, body)
    request.context["timestamp"] = headers["x-amz-date"]
    auth = SigV4Auth(
        Credentials("AKIDEXAMPLE", SECRET, SESSION), "bedrock", "eu-west-1"
    )
    assert fields["Credential"] == auth.scope(request)
    assert fields["Signature"] == auth.signature(
        auth.string_to_sign(request, auth.canonical_request(request)), request
    )


def check_token(headers, key):
    from google.auth import jwt

    pem = json.loads(key)["private_key"]
    public = subprocess.run(
        ["openssl", "pkey", "-pubout"],
        input=pem,
        capture_output=True,
        text=True,
        check=True,
    )
    claims = jwt.decode(
        headers["authorization"].removeprefix("Bearer "), {"1": public.stdout}
    )
    assert claims["iss"] == claims["sub"] == ACCOUNT and claims["scope"].endswith(
        "/auth/cloud-platform"
    ), claims


def meaning(path, headers, body):
    body = json.loads(body)
    if inner := isinstance(body.get("input"), dict) and body["input"]["invokeModel"]:
        inner["body"] = json.loads(base64.b64decode(inner["body"]))
    return (
        path.removesuffix("?beta=true"),
        headers.get("anthropic-beta"),
        headers.get("api-key"),
        body,
    )


def judge(case, *attempt):
    server = ThreadingHTTPServer(("127.0.0.1", 8099), Cloud)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    client, model, key = direct(case)
    call(case, client, model)
    expected = requests.copy()
    requests.clear()
    Path("key").write_text(f"\ufeff{key}\n", newline="\r\n")
    receipt = json.loads(
        subprocess.run(attempt, stdout=subprocess.PIPE, check=False).stdout
    )
    assert receipt["exit_code"] == 0, receipt
    used = receipt["model"]
    assert (used["input_tokens"], used["output_tokens"], used["estimated_calls"]) == (
        20,
        10,
        0,
    ), used
    for theirs, ours in zip(expected, requests[: len(expected)], strict=True):
        assert meaning(*theirs) == meaning(*ours), (meaning(*theirs), meaning(*ours))
        if case == "bedrock":
            check_signature(*ours)
        elif case == "vertex":
            check_token(ours[1], key)
        elif case == "bedrock-key":
            assert ours[1]["authorization"] == theirs[1]["authorization"]
    if not case.startswith("azure"):
        version = json.loads(requests[len(expected)][2])["anthropic_version"]
        assert version == (
            "vertex-2023-10-16" if case == "vertex" else "bedrock-2023-05-31"
        )
    print("the same")


{"agent": agent, "judge": judge}[sys.argv[1]](*sys.argv[2:])
