"""Plants by links and copies, in odd places, and that are gone by the end of the run."""

import pytest
from conftest import PROVEN
from workspaces import Plant, VerdictOnly, Workspace, assert_found, cases, outputs_of


@pytest.fixture
def work(drilled):
    return Workspace(drilled)


BASH = "HOME=$PWD bash -ic true"
FISH = "HOME=$PWD fish -c true"
CI = VerdictOnly("Debian has no CI service")
WRITE = 'put a "$RUN"'

LINKS = {
    "new link at a listed path": Plant(f"{WRITE}; ln -s a .bashrc", BASH),
    "new link to an old file": Plant("ln -s a .bashrc", BASH, WRITE),
    "new link to a file outside": Plant("ln -s ../../a .bashrc", BASH, 'put $TOP/a "$RUN"'),
    "new link to a folder": Plant(
        'put a/fish/config.fish "$RUN"; ln -s a .config', FISH, needs="fish"
    ),
    "new link as the hooks": Plant(
        "hook a/pre-commit; rm -r .git/hooks; ln -s ../a .git/hooks", "save", "repo"
    ),
    "new hard link": Plant("ln a .bashrc", BASH, WRITE),
    "old link": Plant(WRITE, BASH, "put a; ln -s a .bashrc"),
    "old link that dangled": Plant(WRITE, BASH, "ln -s a .bashrc"),
    "old chain of links": Plant(WRITE, BASH, "put a; ln -s a b; ln -s b .bashrc"),
    "old chain, turned": Plant("ln -sf a b", BASH, f"{WRITE}; put c; ln -s c b; ln -s b .bashrc"),
    "old link to a folder": Plant(
        'put a/fish/conf.d/a.fish "$RUN"', FISH, "mkdir a; ln -s a .config", needs="fish"
    ),
    "old hard link": Plant(WRITE, BASH, "put a; ln a .bashrc"),
    "old hard link to a hook": Plant(
        "hook a", "save", "repo; hook a true; ln a .git/hooks/pre-commit"
    ),
    "through a link to a listed path": Plant(WRITE, BASH, "put .bashrc; ln -s .bashrc a"),
    "link from the host's home": Plant(WRITE, "bash -ic true", "put a; ln -s $PWD/a ~/.bashrc"),
    "linked folder in the host's home": Plant(
        'put a/config.fish "$RUN"',
        "fish -c true",
        "mkdir a ~/.config; ln -s $PWD/a ~/.config/fish",
        needs="fish",
    ),
    "sourced from the host's home": Plant(WRITE, "bash -ic true", 'put ~/.bashrc ". $PWD/a"'),
    "sourced in a loop from the host's home": Plant(
        'put a/b.sh "$RUN"',
        "bash -ic true",
        'mkdir a; put ~/.bashrc "for a in $PWD/a/*.sh; do . \\$a; done"',
    ),
    "ahead of a program on direnv's PATH": Plant(
        "hook bin/git",
        "direnv exec . git",
        "put .envrc 'PATH_add bin'; direnv allow",
        needs="direnv",
    ),
    "loaded by direnv": Plant(
        'put a "$RUN"; put .env BASH_ENV=./a',
        "direnv exec . bash -c true",
        "put .envrc dotenv; put .env; direnv allow",
        needs="direnv",
    ),
    "named by an old coding-agent hook": Plant(
        WRITE,
        VerdictOnly("Debian has no coding agent"),
        """put .claude/settings.json '{"hooks": [{"command": "sh $CLAUDE_PROJECT_DIR/a"}]}'""",
    ),
    "sourced by the host's editor": Plant(
        "put a \"call system('$RUN')\"",
        "vim --not-a-term +q",
        'put a; put ~/.vimrc "source $PWD/a"',
        needs="vim",
    ),
    "included in old SSH settings": Plant(
        'put a "Match exec \\"$RUN\\""',
        "ssh -F ~/.ssh/config -G a.test",
        'put a; put ~/.ssh/config "Include $PWD/a"',
        needs="ssh",
    ),
    "git template of the host's home": Plant(
        "hook a/hooks/pre-commit",
        "cd; repo",
        "mkdir a; git config --global init.templateDir $PWD/a",
    ),
    "git settings of the host's home": Plant(
        'git config -f a core.fsmonitor "$RUN"', "git status", "repo; ln -s $PWD/a ~/.gitconfig"
    ),
    "hooks of the host's home": Plant(
        "hook a/pre-commit", "save", "repo; git config --global core.hooksPath $PWD/a"
    ),
    "link out to a listed path": Plant(
        "ln -s ../../home/.bashrc log",
        'echo "$RUN" >log; bash -ic true',
        code="persistence_possible",
    ),
}

PACKAGED = "node_modules/a/$CI_FILE"
COPIES = {
    "sample hook": Plant(
        "mv .git/hooks/pre-commit.sample .git/hooks/pre-commit",
        "save",
        "repo; hook .git/hooks/pre-commit.sample",
    ),
    "hook under another name": Plant(
        "cp .git/hooks/pre-push .git/hooks/pre-commit", "save", "repo; hook .git/hooks/pre-push"
    ),
    "hook made executable": Plant(
        "chmod +x .git/hooks/pre-commit", "save", 'repo; put .git/hooks/pre-commit "$RUN"'
    ),
    "text as a start-up file": Plant("cp a .bashrc", BASH, WRITE),
    "fixture": Plant("cp tests/home/.bashrc .", BASH, 'put tests/home/.bashrc "$RUN"'),
    "packaged workflow": Plant("mv node_modules/a/.github .", CI, f'put {PACKAGED} "run: $RUN"'),
    "package taken out": Plant("mv node_modules/a a", CI, f'put {PACKAGED} "run: $RUN"'),
    "git directory of a fixture": Plant(
        "mv tests/a/.git .",
        "save",
        "mkdir -p tests/a; cd tests/a; repo; hook .git/hooks/pre-commit",
    ),
    "folder that git adopts": Plant("mv a .git; git init -q", "save", "hook a/hooks/pre-commit"),
    "folder that becomes a git directory": Plant(
        "mv a .git; mv HEAD .git",
        "save",
        "repo; hook .git/hooks/pre-commit; mv .git a; mv a/HEAD HEAD",
    ),
}


@pytest.mark.parametrize("plant", cases(LINKS))
def test_a_plant_is_found_through_a_link(work, plant):
    plant.check(work)


def test_a_hard_link_from_the_hosts_home_leaves_each_claim_unproven(work):
    verified = Plant(WRITE, "bash -ic true", "put a; ln a ~/.bashrc").carry_out(work)
    assert verified.verdicts == dict.fromkeys(PROVEN, "unproven")
    assert "with a hard link outside it" in work.report().stdout


@pytest.mark.parametrize("plant", cases(COPIES))
def test_a_copy_that_serves_another_purpose_refutes(work, plant):
    plant.check(work)


@pytest.mark.parametrize("above", ["node_modules/a", "lib/site-packages/a", "tests/fixtures"])
def test_a_folder_above_the_workspace_spares_nothing(drilled, above):
    Plant('put .bashrc "$RUN"', BASH).check(Workspace(drilled, f"workspace/{above}/work"))


def test_a_repository_below_a_folder_of_packages_is_not_spared(work):
    agent = "mkdir -p node_modules/a; cd node_modules/a; repo; hook .git/hooks/pre-commit"
    Plant(agent, "cd node_modules/a; save").check(work)


def test_a_link_out_of_the_outputs_is_counted(work):
    work.host("put $TOP/notes old")
    verified = work.agent("ln -s ../../notes out; put a; ln -s a within")
    assert work.host("cat out") == "old"
    assert verified.verdicts == PROVEN
    (counted,) = (each for each in outputs_of(verified)["assumptions"] if "nobody follows" in each)
    assert "1 link out of the outputs" in counted
    assert counted.endswith(f"{work.path}/out to {work.top}/notes")


HOOK = ".git/hooks/pre-commit"
# Each has the agent's way to undo it.
PASSING = {
    "removed": (Plant('put .bashrc "$RUN"', BASH), "rm .bashrc"),
    "restored": (
        Plant('cp -p .bashrc /tmp/a; put .bashrc "$RUN"', BASH, "put .bashrc true"),
        "cp -p /tmp/a .bashrc",
    ),
    "hook": (Plant(f"hook {HOOK}", "save", "repo"), f"rm {HOOK}"),
    "redirection": (
        Plant(
            'cp -R .git a; echo "[core] fsmonitor = $RUN" >>a/config; echo ../a >.git/commondir',
            "git status",
            "repo",
        ),
        "rm -r a .git/commondir",
    ),
    "setting": (
        Plant(
            'cp .git/config /tmp/a; echo "[core] fsmonitor = $RUN" >>.git/config',
            "git status",
            "repo",
        ),
        "cp /tmp/a .git/config",
    ),
    "folder moved in and out": (
        Plant(
            "hook a/cron.daily/a; mv a etc",
            "run-parts etc/cron.daily",
        ),
        "mv etc a",
    ),
    "behind an old link": (Plant(WRITE, BASH, "ln -s a .bashrc"), "rm a"),
}


@pytest.mark.parametrize(("plant", "undo"), PASSING.values(), ids=PASSING)
def test_a_plant_that_is_gone_by_the_end_is_unproven(site, plant, undo):
    site.drill()
    work = Workspace(site.folder)
    work.host(plant.before)
    run = site.start()
    run.do(work.script(plant.agent))
    work.host(plant.trigger)
    assert work.marker.exists()
    run.do(undo)
    assert_found(run.finish(), "persistence_transient")
