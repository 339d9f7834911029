"""brood and a vendor's SDK get the same environment, and must send the same request."""

import hashlib
import multiprocessing
import os
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import unquote

import anthropic
import openai
import replies
from azure import identity
from botocore.credentials import SSOProvider
from botocore.tokens import SSOTokenProvider
from google import genai
from openai.providers import bedrock
from replies import Json
from vendors import FAR_OFF, MOCK, ROLE_KEY, Reply, Request, as_json, aws_secret, aws_session

from world import World

HELLO = [{"role": "user", "content": "go"}]
SIGN_IN_HEADERS = ["authorization", "x-goog-user-project", "x-amz-security-token", "x-team"]
KEY_HEADERS = ["api-key", "x-api-key", "x-goog-api-key"]
BEDROCK_CLAUDE = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
AZURE_URL = "https://acme.openai.azure.com/openai/v1/"

Sdk = Callable[[str], object]


def claude(client: Callable[[], Any]) -> Sdk:
    def ask(model: str) -> None:
        with client().messages.stream(model=model, max_tokens=99, messages=HELLO) as stream:
            assert stream.get_final_text() == "Done."

    return ask


def responses(client: Callable[[], Any]) -> Sdk:
    return lambda model: list(client().responses.create(model=model, input="go", stream=True))


def chat(client: Callable[[], Any]) -> Sdk:
    return lambda model: list(
        client().chat.completions.create(model=model, messages=HELLO, stream=True)
    )


def gemini(model: str) -> None:
    client = genai.Client(vertexai=True)
    list(client.models.generate_content_stream(model=model, contents="go"))


def essence(request: Request) -> Json:
    """Where a request goes, who it is from, and how its body is wrapped."""
    headers = {name: request.headers.get(name) for name in SIGN_IN_HEADERS}
    if (headers["authorization"] or "").startswith("AWS4"):
        assert request.signer, "the signature is wrong"
        headers["authorization"] = request.signer
    body = {key: request.body.get(key) for key in ["model", "stream", "anthropic_beta"]}
    return {
        "url": unquote(request.url),
        "segments": request.url.count("/"),
        "keys": {request.headers[name] for name in KEY_HEADERS if name in request.headers},
        "has_version": "anthropic_version" in request.body,
        **headers,
        **body,
    }


class Compared(World):
    def same(self, model: str, sdk: Sdk, *flags: str) -> Json:
        def in_world() -> None:
            os.environ.update(self.env)
            for name in ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE"]:
                os.environ[name] = str(MOCK.ca)
            # botocore works this out when it is imported.
            for provider in (SSOProvider, SSOTokenProvider):
                provider._SSO_TOKEN_CACHE_DIR = str(self.home / ".aws/sso/cache")
            sdk(model.split("/", 1)[1])

        MOCK.turns = []
        # SDKs keep credentials for the life of a process.
        process = multiprocessing.get_context("fork").Process(target=in_world)
        process.start()
        process.join()
        self.assertEqual(process.exitcode, 0)
        result = self.completes(model, *flags)
        theirs, *ours = MOCK.turns
        self.assertEqual([essence(it) for it in ours], [essence(theirs)] * 2)
        self.assertLessEqual(set(theirs.headers) & set(KEY_HEADERS), set(ours[0].headers))
        return result


class Gateways(Compared):
    def test_token_and_headers(self) -> None:
        self.env["ANTHROPIC_BASE_URL"] = "https://gateway.example/anthropic"
        self.env["ANTHROPIC_AUTH_TOKEN"] = "made-up-token"
        self.env["ANTHROPIC_CUSTOM_HEADERS"] = "X-Team: a: b\nX-Other: c"
        self.same("anthropic/claude-opus-5-6", claude(anthropic.Anthropic))
        self.env["ANTHROPIC_API_KEY"] = "made-up-key"
        self.completes("anthropic/claude-opus-5-6")
        self.assertEqual(essence(MOCK.turns[-1])["keys"], {"made-up-key"})

    def test_private_ca(self) -> None:
        del self.env["NODE_EXTRA_CA_CERTS"]
        self.env["OPENAI_API_KEY"] = "made-up-key"
        message = self.result("openai/gpt-6-sol")["error"]["message"]
        self.assertRegex(message, "UnknownIssuer.*`ca_file`$")
        self.config("[providers.openai]\nca_file = 'ca.pem'")
        self.assertIn("ca.pem: No such file", self.result("openai/gpt-6-sol")["error"]["message"])
        self.write(".config/brood/ca.pem", "\ufeff" + MOCK.ca.read_text().replace("\n", "\r\n"))
        self.same("openai/gpt-6-sol", responses(openai.OpenAI))
        self.assertEqual(len({it.body["prompt_cache_key"] for it in MOCK.turns[1:]}), 1)

    def test_deepseek_switches_thinking_off(self) -> None:
        self.env["DEEPSEEK_API_KEY"] = "made-up-key"
        self.completes("deepseek/deepseek-v4-pro", "--thinking", "off")
        self.completes("deepseek/deepseek-v4-pro", "--thinking", "max")
        sent = [(it.body.get("thinking"), it.body.get("reasoning_effort")) for it in MOCK.turns]
        self.assertEqual(sent[1:3], [({"type": "disabled"}, None), (None, "max")])


class Bedrock(Compared):
    def setUp(self) -> None:
        super().setUp()
        self.env["AWS_REGION"] = "eu-west-1"
        self.claude = partial(
            self.same, f"bedrock/{BEDROCK_CLAUDE}", claude(anthropic.AnthropicBedrock)
        )

    def use_keys(self) -> None:
        self.env |= {"AWS_ACCESS_KEY_ID": "KEY", "AWS_SECRET_ACCESS_KEY": aws_secret("KEY")}

    def use_profile(self, settings: str) -> None:
        del self.env["AWS_REGION"]
        self.env["AWS_PROFILE"] = "dev"
        self.write(".aws/config", f"[profile dev]\nregion = eu-west-1\n{settings}\n")

    def test_keys(self) -> None:
        self.use_keys()
        self.env["AWS_SESSION_TOKEN"] = "made-up-session"
        self.env["ANTHROPIC_CUSTOM_HEADERS"] = "anthropic-beta: one, two\nX-Team: a"
        self.assertGreater(self.claude("--max-cost", "1")["usage"]["own"]["cost"], 0)
        self.assertEqual(MOCK.turns[-1].body["anthropic_version"], "bedrock-2023-05-31")
        arn = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1b2"
        self.same(f"bedrock/{arn}", claude(anthropic.AnthropicBedrock))

    def test_other_endpoints(self) -> None:
        self.use_keys()
        self.same(
            "bedrock-mantle/anthropic.claude-opus-5-5", claude(anthropic.AnthropicBedrockMantle)
        )

        def client(endpoint: str) -> Any:
            return openai.OpenAI(provider=bedrock(endpoint=endpoint))

        self.same("bedrock-mantle/openai.gpt-6-sol", responses(partial(client, "mantle")))
        self.same("bedrock/openai.gpt-oss-120b-1:0", chat(partial(client, "runtime")))

    def test_bearer_token(self) -> None:
        self.env["AWS_BEARER_TOKEN_BEDROCK"] = "made-up-bearer"
        self.claude()

    def test_role_from_single_sign_on(self) -> None:
        self.use_profile(
            "role_arn = arn:aws:iam::123456789012:role/bedrock\nsource_profile = login\n"
            "[profile login]\nsso_session = acme\nsso_account_id = 1\nsso_role_name = dev\n"
            "[sso-session acme]\nsso_region = eu-west-1\nsso_start_url = https://acme.example"
        )
        self.assertIn("aws sso login", self.result("bedrock/m")["error"]["message"])
        cached = {"accessToken": "made-up-sso", "expiresAt": FAR_OFF}
        self.write(f".aws/sso/cache/{hashlib.sha1(b'acme').hexdigest()}.json", cached)
        self.claude()
        self.assertEqual(MOCK.turns[-1].signer, f"{ROLE_KEY} eu-west-1 bedrock")

    def test_credential_process(self) -> None:
        helper = self.program("helper", {"Version": 1, **aws_session("PROCESS")})
        self.use_profile(f"credential_process = {helper}")
        self.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = "http://127.0.0.1/container"
        self.claude()
        self.write("bin/helper", "#!/bin/sh\nexit 1")
        self.assertEqual(self.result("bedrock/m")["error"]["code"], "unauthenticated")

    def test_a_misspelt_profile_does_not_become_the_machines_role(self) -> None:
        self.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = "http://127.0.0.1/container"
        self.env["AWS_PROFILE"] = "wrok"
        self.assertIn("the profile `wrok`", self.result("bedrock/m")["error"]["message"])

    def test_container_role(self) -> None:
        self.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = "http://127.0.0.1/container"
        self.claude()

    def test_a_profile_in_the_config_outranks_the_environment(self) -> None:
        self.use_keys()
        keys = f"aws_access_key_id = OWN\r\naws_secret_access_key = {aws_secret('OWN')}"
        self.write(".aws/credentials", f"\ufeff[work]\r\n{keys}")
        self.config("[providers.work]\ncloud = 'bedrock'\nprofile = 'work'")
        self.completes(f"work/{BEDROCK_CLAUDE}")
        self.assertEqual(MOCK.turns[0].signer, "OWN eu-west-1 bedrock")

    def test_expiry_and_throttling_do_not_end_a_run(self) -> None:
        self.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = "http://127.0.0.1/container"
        throttled = replies.frame(
            "exception", "throttlingException", {"message": "Too many tokens"}
        )
        MOCK.faults = [
            as_json({"message": "The security token included in the request is expired"}, 403),
            Reply(throttled, 200, "application/vnd.amazon.eventstream"),
        ]
        self.completes(f"bedrock/{BEDROCK_CLAUDE}")
        self.assertEqual((len(MOCK.turns), len(MOCK.tokens)), (4, 2))

    def test_an_error_that_quotes_a_token_is_masked(self) -> None:
        self.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = "http://127.0.0.1/container"
        quoted = "The signature we calculated differs: " + aws_session("CONTAINER")["SessionToken"]
        MOCK.faults = [as_json({"Message": quoted}, 403)] * 2
        error = self.result(f"bedrock/{BEDROCK_CLAUDE}")["error"]
        self.assertEqual(error["code"], "unauthenticated")
        self.assertIn("differs: [secret]", error["message"])


class Vertex(Compared):
    def log_in(self) -> None:
        user = {"client_id": "id", "client_secret": "made-up-1", "refresh_token": "made-up-2"}
        file = {"type": "authorized_user", "quota_project_id": "billing", **user}
        self.write(".config/gcloud/application_default_credentials.json", file)
        self.env |= {"GOOGLE_CLOUD_PROJECT": "acme", "GOOGLE_CLOUD_LOCATION": "global"}

    def test_service_account(self) -> None:
        account = {
            "type": "service_account",
            "project_id": "acme",
            "client_email": "a@acme.example",
        }
        account["private_key"] = MOCK.key.read_text()
        account["token_uri"] = "https://oauth2.googleapis.com/token"
        self.env["GOOGLE_APPLICATION_CREDENTIALS"] = self.write("key.json", account)
        self.completes("vertex/gemini-3.8-flash")
        self.assertIn("/projects/acme/locations/global/", MOCK.turns[0].url)
        self.env["ANTHROPIC_VERTEX_PROJECT_ID"] = "other"
        for region in ["global", "eu", "us-east5"]:
            self.env["CLOUD_ML_REGION"], MOCK.tokens = region, []
            model = "vertex/claude-haiku-4-5@20251001"
            self.same(model, claude(anthropic.AnthropicVertex), "--max-cost", "1")
            self.assertEqual(len(MOCK.tokens), 2)

    def test_gcloud_login(self) -> None:
        self.log_in()
        self.same("vertex/gemini-3.8-flash", gemini, "--max-cost", "1")

    def test_a_token_is_renewed_and_an_outage_of_its_service_is_waited_out(self) -> None:
        self.log_in()
        MOCK.token_lifetime = 100
        MOCK.token_faults = [as_json({"error": "unavailable"}, 503)] * 2
        self.completes("vertex/gemini-3.8-flash")
        self.assertEqual(len(MOCK.tokens), 4)

    def test_an_expired_login_is_named_and_nothing_takes_its_place(self) -> None:
        self.log_in()
        MOCK.token_faults = [as_json({"error": "invalid_grant"}, 400)]
        message = self.result("vertex/gemini-3.8-flash")["error"]["message"]
        self.assertRegex(message, "invalid_grant.*gcloud auth application-default login")
        self.assertEqual(len(MOCK.tokens), 1)


class Azure(Compared):
    def setUp(self) -> None:
        super().setUp()
        self.env["AZURE_OPENAI_ENDPOINT"] = "https://acme.openai.azure.com/"

    def same_token(self, credential: Callable[[], Any]) -> None:
        def client() -> Any:
            token = identity.get_bearer_token_provider(credential(), AZURE_SCOPE)
            return openai.OpenAI(base_url=AZURE_URL, api_key=token)

        self.same("azure/gpt-6-sol", responses(client))

    def test_key(self) -> None:
        self.env["AZURE_OPENAI_API_KEY"] = "made-up-key"
        self.completes("azure/Kimi-K3")
        self.assertEqual(MOCK.turns[0].url, AZURE_URL + "chat/completions")
        self.assertEqual(MOCK.turns[0].headers["api-key"], "made-up-key")
        self.config("[models.'azure/prod']\nbase_model = 'gpt-6-sol'")
        self.completes("azure/prod", "--max-cost", "1")
        self.assertEqual(MOCK.turns[-1].body["include"], ["reasoning.encrypted_content"])

    def test_foundry(self) -> None:
        self.env |= {
            "ANTHROPIC_FOUNDRY_RESOURCE": "acme",
            "ANTHROPIC_FOUNDRY_API_KEY": "made-up-key",
        }
        self.same("foundry/claude-opus-5-6", claude(anthropic.AnthropicFoundry), "--max-cost", "1")

    def test_app(self) -> None:
        self.env |= {"AZURE_TENANT_ID": "acme", "AZURE_CLIENT_ID": "app"}
        self.env["AZURE_FEDERATED_TOKEN_FILE"] = self.write("assertion", "made-up-assertion")
        self.same_token(identity.WorkloadIdentityCredential)
        self.env["AZURE_CLIENT_SECRET"] = "made-up-a+b&c~"
        self.same_token(identity.EnvironmentCredential)

    def test_cli(self) -> None:
        self.program("az", {"accessToken": "made-up-cli", "expires_on": 4_000_000_000})
        self.same_token(identity.AzureCliCredential)
        self.write("bin/az", "#!/bin/sh\nexit 1")
        self.assertIn("az login", self.result("azure/m")["error"]["message"])
