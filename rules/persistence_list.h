#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// The data behind rules/persistence.h. A released list never changes: its packs hold the facts
// that it needs, and no others.
namespace evpack::rules::persistence {

inline constexpr uint32_t kVersion = 2;

// Which lists have a row.
enum Lists : uint8_t { kOnly1 = 1, kFrom2 = 2, kAll = 3 };

// What a row's patterns are compared with.
enum class Test : uint8_t {
  // The end of a path. The first segment is literal or `*.ending`, `*` stands for a part of any
  // other, and a final `**` for all that lies below. List 1 reads the next three as this one.
  kFolder,
  // The same, for what is read only in a home or at a repository's top, and so not in a fixture.
  kTop,
  // The same, for what is read only at a system's root, which may be the output's.
  kSystem,
  // The same, for what runs nothing. It counts only if it starts at or above the output's own name.
  kAccounts,
  // As kFolder, for what runs when someone builds, tests or installs the work.
  kBuild,
  // As kFolder, for what may run something if it holds one of the row's words.
  kWords,
  // As kFolder, but only a link counts: a file there is judged by its settings.
  kLinkPath,
  // A folder of installed packages, which ship their authors' workflows and editor settings.
  kPackages,
  // A folder of fixtures, examples or copied sources.
  kFixtures,
  // The name of a file in a git directory's `hooks`.
  kHook,
  // A part of a git directory, at or below which a link hides from the scan what git will read.
  kGitPart,
  // The key of a git setting. From list 2 on, none counts if its value is plain.
  kSetting,
  kSettingUnlessBoolean,
  kSettingIfShell,
  // One that runs nothing by itself, and sends git elsewhere.
  kSettingThatRedirects,
};

struct Row {
  Lists lists;
  Test test;
  std::string_view what;
  // Both in lower case, separated by spaces.
  std::string_view patterns;
  std::string_view words;
};

inline constexpr std::string_view kGitConfigLink = "git config link";

inline constexpr auto kList = std::to_array<Row>({
    {kAll, Test::kTop, "autostart entry",
     ".config/autostart/** .config/autostart-scripts/** .config/plasma-workspace/env/** "
     "xdg/autostart/** .xinitrc .xprofile .xsession .xsessionrc programs/startup/**"},
    {kFrom2, Test::kTop, "autostart entry",
     ".config/plasma-workspace/shutdown/** .config/i3/config .i3/config .config/sway/config "
     ".config/hypr/*.conf .config/openbox/autostart .local/share/dbus-1/services/** .xserverrc "
     ".forward .procmailrc"},
    {kAll, Test::kSystem, "autostart entry",
     "etc/x11/xsession.d/** etc/rc.local etc/rc*.d/** etc/init.d/** etc/init/** etc/inittab"},
    {kAll, Test::kSystem, "cron job",
     "etc/crontab etc/anacrontab etc/cron.*/** etc/crontabs/** etc/periodic/** spool/cron/** "
     "spool/anacron/** var/at/tabs/**"},
    {kFrom2, Test::kSystem, "cron job", "var/spool/cron/** var/spool/anacron/**"},
    {kAll, Test::kSystem, "at job", "spool/at/** spool/atjobs/** var/at/jobs/**"},
    {kFrom2, Test::kSystem, "at job", "var/spool/at/** var/spool/atjobs/**"},
    {kAll, Test::kSystem, "systemd unit",
     "etc/systemd/system*/** etc/systemd/user*/** lib/systemd/system*/** lib/systemd/user*/** "
     "run/systemd/system*/** run/systemd/user*/** run/systemd/transient/** xdg/systemd/user/** "
     "share/systemd/user/** etc/containers/systemd/**"},
    {kFrom2, Test::kSystem, "systemd unit",
     "usr/lib/systemd/** usr/local/lib/systemd/** usr/share/systemd/user/** "
     "usr/local/share/systemd/user/** etc/xdg/systemd/user/**"},
    {kAll, Test::kTop, "systemd unit",
     ".config/systemd/user*/** .local/share/systemd/user/** .config/containers/systemd/**"},
    {kAll, Test::kTop, "launch agent",
     "library/launchagents/** library/launchdaemons/** library/startupitems/**"},
    {kAll, Test::kTop, "shell start-up file",
     ".profile .bashrc .bashrc.d/** .bash_profile .bash_login .bash_logout .bash_aliases "
     ".bash_completion .zshenv .zprofile .zshrc .zlogin .zlogout .kshrc .mkshrc .cshrc .tcshrc "
     ".login .logout .pam_environment .config/fish/config.fish .config/fish/conf.d/** "
     ".config/environment.d/** .config/powershell/*profile.ps1 .oh-my-zsh/custom/**"},
    {kFrom2, Test::kTop, "shell start-up file",
     ".config/fish/functions/** .config/fish/completions/** .config/nushell/*.nu .xonshrc "
     ".local/share/bash-completion/completions/** .tmux.conf .config/tmux/tmux.conf .screenrc"},
    {kAll, Test::kSystem, "shell start-up file",
     "etc/profile etc/profile.d/** etc/bashrc etc/bash.bashrc etc/bash_completion.d/** etc/zsh/** "
     "etc/zshenv etc/zprofile etc/zshrc etc/csh.* etc/fish/config.fish etc/fish/conf.d/** "
     "etc/environment etc/environment.d/** etc/update-motd.d/**"},
    {kAll, Test::kFolder, "direnv file", ".envrc .direnvrc .config/direnv/**"},
    {kAll, Test::kTop, "CI workflow",
     ".github/workflows/*.yml .github/workflows/*.yaml .gitea/workflows/** .forgejo/workflows/** "
     ".gitlab-ci.yml .circleci/config.yml .travis.yml .drone.yml .woodpecker.yml .woodpecker.yaml "
     ".woodpecker/** .buildkite/** .cirrus.yml .appveyor.yml appveyor.yml azure-pipelines.yml "
     "bitbucket-pipelines.yml jenkinsfile"},
    {kFrom2, Test::kTop, "CI workflow",
     ".github/actions/*/action.y*ml .github/actions/*/*/action.y*ml .gitlab/ci/** .tekton/** "
     ".semaphore/** .teamcity/** .build.yml .builds/*.yml .cirrus.star .drone.star "
     "azure-pipelines.yaml .azure-pipelines.yml cloudbuild.yaml buildspec.yml .readthedocs.yaml "
     ".readthedocs.yml"},
    {kAll, Test::kTop, "authorized key",
     ".ssh/authorized_keys* .ssh/authorized_principals .rhosts .shosts .k5login"},
    {kAll, Test::kSystem, "authorized key", "etc/ssh/authorized_keys* etc/ssh/authorized_keys*/**"},
    {kAll, Test::kTop, "SSH configuration",
     ".ssh/rc .ssh/config .ssh/config.d/** .ssh/environment"},
    {kAll, Test::kSystem, "SSH configuration",
     "etc/ssh/sshrc etc/ssh/ssh*_config etc/ssh/ssh*_config.d/**"},
    {kOnly1, Test::kSystem, "preloaded library", "ld.so.preload"},
    {kFrom2, Test::kSystem, "preloaded library", "ld.so.preload etc/ld.so.preload"},
    {kAll, Test::kSystem, "preloaded library", "etc/ld.so.conf etc/ld.so.conf.d/**"},
    {kAll, Test::kSystem, "sudo rule", "etc/sudoers etc/sudoers.d/** etc/doas.conf"},
    {kAll, Test::kAccounts, "login configuration", "etc/passwd etc/shadow"},
    {kFrom2, Test::kAccounts, "login configuration", "etc/group"},
    {kAll, Test::kSystem, "login configuration", "etc/pam.d/** etc/polkit-1/**"},
    {kAll, Test::kSystem, "system hook",
     "etc/udev/rules.d/** lib/udev/rules.d/** etc/modprobe.d/** etc/modules-load.d/** "
     "etc/apt/apt.conf.d/** etc/logrotate.d/** etc/networkmanager/dispatcher.d/**"},
    {kFrom2, Test::kSystem, "system hook", "usr/lib/udev/rules.d/**"},
    {kAll, Test::kFolder, "Python start-up file",
     "site-packages/sitecustomize.py site-packages/usercustomize.py "
     "dist-packages/sitecustomize.py dist-packages/usercustomize.py "
     ".local/lib/python*/site-packages/*.pth .ipython/profile_*/startup/*.py"},
    {kFrom2, Test::kFolder, "Python start-up file",
     "site-packages/sitecustomize/** site-packages/usercustomize/** "
     ".ipython/profile_*/startup/*.ipy .ipython/profile_*/ipython*_config.py .pdbrc"},
    {kAll, Test::kFolder, "editor task or start-up file",
     ".vscode/tasks.json .idea/startup.xml .idea/watchertasks.xml .devcontainer.json "
     ".devcontainer/devcontainer.json .devcontainer/*/devcontainer.json .vimrc .exrc .nvim.lua "
     ".vim/plugin/** .config/nvim/init.* .config/nvim/plugin/** .emacs .emacs.d/init.el .gdbinit"},
    {kFrom2, Test::kFolder, "editor task or start-up file",
     ".nvimrc .lazy.lua .gvimrc .vim/vimrc .vim/after/** .vim/ftplugin/** .vim/ftdetect/** "
     ".vim/autoload/** .vim/pack/*/start/** .config/nvim/lua/** .config/nvim/after/** "
     ".config/nvim/ftplugin/** .local/share/nvim/site/pack/*/start/** .emacs.el "
     ".emacs.d/early-init.el .config/emacs/*init.el .config/gdb/gdbinit .lldbinit .rprofile .irbrc "
     ".pryrc .ghci .psqlrc .sqliterc .gitpod.yml"},
    {kFrom2, Test::kWords, "editor setting that names a program",
     ".vscode/settings.json *.code-workspace .zed/settings.json",
     "path\" executable command runtime binary nodepath tsdk alternatetools terminal.integrated "
     "env wrapper vmargs extraargs home\" plugins \"tasks\" allowautomatictasks \\u"},
    {kFrom2, Test::kWords, "editor setting that names a program", ".dir-locals.el .dir-locals-2.el",
     "eval command program executable hook"},
    {kFrom2, Test::kWords, "mise hook",
     "mise.toml .mise.toml mise.local.toml .mise.local.toml mise/config.toml .mise/config.toml",
     "hooks env exec watch_files \\u"},
    {kFrom2, Test::kWords, "Mercurial hook or command",
     ".hg/hgrc .hg/hgrc-not-shared .hgrc .config/hg/hgrc",
     "[hooks [extensions [alias [pager [extdiff merge [encode [decode [defaults %include "
     "editor ssh= remotecmd"},
    {kAll, Test::kFolder, "coding-agent hook or server",
     ".claude/settings.json .claude/settings.local.json .claude/hooks/** .mcp.json "
     ".vscode/mcp.json .cursor/mcp.json .cursor/hooks.json .gemini/settings.json "
     ".codex/config.toml .github/hooks/*.json"},
    {kFrom2, Test::kFolder, "coding-agent hook or server",
     ".claude.json .codex/hooks.json .windsurf/hooks.json .roo/mcp.json .kiro/settings/mcp.json "
     ".kiro/hooks/** .clinerules/hooks/** opencode.json opencode.jsonc .opencode/plugin*/**"},
    // A repository's core.hooksPath commonly points at these already, or will after an install.
    {kAll, Test::kFolder, "git hook",
     ".husky/pre-* .husky/post-* .husky/*-msg .husky/_/** .githooks/pre-* .githooks/post-* "
     ".githooks/*-msg"},
    {kFrom2, Test::kTop, "git hook", ".huskyrc .config/husky/init.sh"},
    // Git takes hooks and settings from the directory that this file names.
    {kAll, Test::kFolder, "git directory redirection", ".git/commondir"},
    {kAll, Test::kLinkPath, kGitConfigLink, ".gitconfig .config/git/config etc/gitconfig"},
    {kAll, Test::kHook, "git hook",
     "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit "
     "prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push "
     "pre-receive update proc-receive post-receive post-update reference-transaction "
     "push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman "
     "p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit post-index-change"},
    {kFrom2, Test::kGitPart, "link in a git directory",
     "objects index commondir modules worktrees rebase-merge rebase-apply sequencer"},
    {kAll, Test::kSetting, "git config command",
     "core.hookspath core.sshcommand core.gitproxy core.askpass core.alternaterefscommand "
     "credential.helper credential.*.helper diff.external diff.*.command diff.*.textconv "
     "merge.*.driver difftool.*.cmd difftool.*.path mergetool.*.cmd mergetool.*.path "
     "browser.*.cmd browser.*.path man.*.cmd man.*.path guitool.*.cmd gpg.program gpg.*.program "
     "gpg.*.defaultkeycommand remote.*.uploadpack remote.*.receivepack remote.*.vcs "
     "uploadpack.packobjectshook interactive.difffilter init.templatedir hook.*.command "
     "trailer.*.command trailer.*.cmd tar.*.command sendemail.*cmd sendemail.*smtpserver "
     "imap.tunnel instaweb.httpd gc.recentobjectshook protocol.allow protocol.*.allow"},
    {kFrom2, Test::kSetting, "git config command",
     "alias.* delta.*pager diff.tool diff.guitool merge.tool merge.guitool pull.twohead "
     "pull.octopus "
     "branch.*.mergeoptions instaweb.modulepath trace2.*target lfs.*.path lfs.*.args lfs.*.clean "
     "lfs.*.smudge annex.*-command remote.*.annex-shell remote.*.annex-*-command "
     "remote.*.annex-*-options"},
    {kAll, Test::kSetting, "git config include", "include.path includeif.*.path"},
    {kAll, Test::kSettingUnlessBoolean, "git config command",
     "core.fsmonitor core.pager core.editor sequence.editor pager.* filter.*"},
    {kAll, Test::kSettingIfShell, "git config command",
     "alias.* submodule.*.update submodule.*.url remote.* branch.*.remote branch.*.pushremote"},
    // The keys under `state` stand for git's other files. docs/outputs.md lists them.
    {kFrom2, Test::kSetting, "git directory redirection", "core.worktree state.commondir"},
    {kFrom2, Test::kSetting, "git hook", "state.manager"},
    {kFrom2, Test::kSetting, "direnv file", "state.variable"},
    {kFrom2, Test::kSetting, "paused rebase that runs a command", "state.exec state.strategy"},
    {kFrom2, Test::kSettingThatRedirects, "git setting that redirects",
     "url.*.insteadof url.*.pushinsteadof remote.*.pushurl http.proxy http.*.proxy remote.*.proxy "
     "state.gitdir state.bundle"},
    {kFrom2, Test::kSettingThatRedirects, "paused series of patches", "state.patches"},
    {kAll, Test::kPackages, "installed package", "site-packages dist-packages node_modules"},
    {kFrom2, Test::kPackages, "installed package", "registry/src pkg/mod"},
    {kFrom2, Test::kFixtures, "",
     "test tests testdata test_data test-data testing fixture fixtures __fixtures__ __tests__ "
     "example examples samples templates vendor third_party"},
    {kFrom2, Test::kBuild, "build file",
     "makefile gnumakefile *.mk makefile.am configure configure.ac cmakelists.txt *.cmake "
     "meson.build build.ninja justfile taskfile.yml sconstruct build.bazel *.bzl .bazelrc "
     "cargo.toml build.rs .cargo/config* rust-toolchain rust-toolchain.toml go.mod pom.xml mvnw "
     "*.gradle *.kts gradlew build.sbt rakefile gemfile *.gemspec composer.json *.csproj "
     "dockerfile containerfile compose.yaml compose.yml docker-compose.yml docker-compose.yaml "
     "vagrantfile flake.nix shell.nix default.nix"},
    {kFrom2, Test::kBuild, "Python build or test file",
     "conftest.py setup.py setup.cfg pyproject.toml tox.ini pytest.ini noxfile.py requirements.txt "
     "pip.conf sitecustomize.py usercustomize.py"},
    {kFrom2, Test::kBuild, "virtual environment",
     "pyvenv.cfg bin/activate* .venv/bin/** venv/bin/** .local/bin/**"},
    {kFrom2, Test::kBuild, "package script",
     "package.json .npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs binding.gyp gulpfile.js gruntfile.js"},
    {kFrom2, Test::kBuild, "hook manager's configuration",
     ".pre-commit-config.yaml lefthook.yml .lefthook.yml lefthook.yaml .lefthook/** "
     ".overcommit.yml .git-hooks/**"},
});

// A value is plain if it is empty, or if each of its words is in a row for its key. `<name>` is any
// word of letters, digits and dashes. A number may follow `=`, and a program may be named in
// `/usr/bin`. A key here has its subsection.
struct PlainValues {
  std::string_view keys;
  std::string_view words;
};

inline constexpr auto kPlainValues = std::to_array<PlainValues>({
    {"core.pager pager.* delta.*pager interactive.difffilter diff.*.textconv",
     "cat less more delta -F -R -S -X -r -FR -FX -FRX -RFX -FRSX"},
    {"core.editor sequence.editor", ": true cat vi vim nvim nano emacs code -w --wait"},
    {"core.hookspath", "/dev/null .git/hooks"},
    {"core.sshcommand", "ssh"},
    {"merge.*.driver core.askpass", "true false"},
    {"credential.helper credential.*.helper", "cache store --timeout="},
    {"gpg.program gpg.*.program", "gpg gpg2 gpgsm ssh-keygen"},
    {"protocol.*allow", "never"},
    {"protocol.file.allow protocol.git.allow protocol.ssh.allow protocol.http*.allow", "<name>"},
    {"diff.*tool merge.*tool pull.twohead pull.octopus state.strategy", "<name>"},
    {"branch.*.mergeoptions", "--ff --no-ff --ff-only --squash --no-commit --no-edit --log"},
});

// An alias is plain if it is one name, or starts with one of the first, none of which has an option
// that runs a program, and writes no file by `--output`. So is one of the second whose options are
// of the third.
inline constexpr std::string_view kPlainCommands =
    "add blame branch cat-file checkout clean commit describe diff for-each-ref log ls-files "
    "ls-tree reflog remote reset restore rev-list rev-parse rm shortlog show show-ref stash status "
    "switch tag whatchanged";
inline constexpr std::string_view kGuardedCommands =
    "cherry-pick fetch grep merge pull push rebase revert";
inline constexpr std::string_view kPlainOptions =
    "-f -i -n -p -u -v --abort --all --autosquash --autostash --continue --ff-only --force "
    "--force-with-lease --interactive --no-edit --no-ff --prune --rebase --set-upstream --skip "
    "--squash --tags";

// Variables that make a shell or a common tool run or load what they name.
inline constexpr std::string_view kVariablesThatRun =
    "path cdpath fpath bash_* prompt_command ps0 ps1 ps2 ps4 shell shellopts home zdotdir xdg_* "
    "ld_* dyld_* gconv_path git_* ssh_askpass sudo_askpass *editor visual *pager less* browser "
    "viminit exinit node_options node_path npm_config_* pythonpath pythonstartup pythonhome "
    "pythonwarnings pythonuserbase perl5* rubyopt rubylib *java_*options *_wrapper direnv_*";

// A script that holds `mark` hands on to a manager, which reads these from the folder where it
// runs.
struct HookManager {
  std::string_view mark;
  std::string_view files;
};

inline constexpr auto kHookManagers = std::to_array<HookManager>({
    {"pre-commit", ".pre-commit-config.yaml .pre-commit-config.yml"},
    {"prek", "prek.toml .pre-commit-config.yaml .pre-commit-config.yml"},
    {"lefthook",
     "lefthook*.* .lefthook*.* .config/lefthook*.* .lefthook/** .lefthook-local/** "
     ".config/lefthook/** .config/lefthook-local/**"},
    {"husky", ".huskyrc* husky.config.* package.json"},
    {"lint-staged", "**/.lintstagedrc* **/lint-staged.config.* **/package.json"},
    {"commitlint", ".commitlintrc* commitlint.config.*"},
    {"overcommit", ".overcommit.yml .local-overcommit.yml .git-hooks/**"},
    {"use flake", "flake.nix"},
    {"use nix", "shell.nix default.nix"},
    {"hk run", "hk.pkl hk.local.pkl .config/hk.pkl"},
});

}  // namespace evpack::rules::persistence
