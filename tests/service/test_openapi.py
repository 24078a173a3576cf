import subprocess
import sys

from tests.service.work import MASK, finish, new_session, ok, submit


def test_schemathesis_finds_no_server_error_and_no_undocumented_answer(server, http, tmp_path):
    """Real ids get requests past the 404, except on the two routes that would erase them."""
    job = submit(http, 3, {0: MASK})
    finish(http, job)
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        [parameters]
        job_id = "{job.split("/")[-1]}"
        session_id = "{new_session(http)}"

        [[operations]]
        include-operation-id = ["delete_job", "delete_session"]
        parameters = {{ job_id = "none", session_id = "none" }}
        """
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = ["--seed", "1", "--max-examples", "8", "--phases", "coverage,fuzzing", "--checks", checks]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options]
    before = len(server.events("request"))
    run = subprocess.run(
        [*command, "--generation-database", "none", "--request-timeout", "120"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    answered = [
        entry for entry in server.events("request")[before:] if entry["route"].split()[1].startswith(job)
    ]
    assert sum(entry["status"] < 300 for entry in answered) > 50
    ok(http.delete(job), 204)
