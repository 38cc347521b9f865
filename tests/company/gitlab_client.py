"""Uses each route of the mock of GitLab through python-gitlab."""

import sys

import gitlab

site, token, path, ca = sys.argv[1:]
project = gitlab.Gitlab(site, private_token=token, ssl_verify=ca).projects.get(path)
assert project.default_branch == "main"
assert len(project.issues.list(state="opened", get_all=True)) == 117
notes = project.issues.get(1).notes.list(order_by="created_at", sort="asc")
assert [note.body for note in notes if not note.system] == ["First", "Second"]

fields = {"source_branch": "main", "target_branch": "other", "title": "Title"}
request = project.mergerequests.create(fields)
try:
    project.mergerequests.create(fields)
    sys.exit("a second merge request was opened")
except gitlab.GitlabCreateError as error:
    assert error.response_code == 409
request.description = "Changed"
request.save()
[request] = project.mergerequests.list(state="opened", source_branch="main")
assert project.mergerequests.get(request.iid).description == "Changed"
assert any("position" in note.attributes for note in request.notes.list())

newest = request.pipelines.list()[0]
jobs = project.pipelines.get(newest.id, lazy=True).jobs.list()
[failed] = [job for job in jobs if job.status == "failed"]
assert b"2 tests failed" in project.jobs.get(failed.id, lazy=True).trace()

commit = project.commits.get(request.sha)
commit.statuses.create({"state": "success", "name": "check", "ref": "main"})
assert [(status.name, status.status) for status in commit.statuses.list()] == [
    ("check", "success")
]
