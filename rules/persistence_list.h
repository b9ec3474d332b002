#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// The data behind rules/persistence.h.
namespace evpack::rules::persistence {

// Raise this with every change to the list.
inline constexpr int kVersion = 1;

// What a row's patterns are compared with.
enum class Test : uint8_t {
  // The end of a path, so a home or a root directory may lie anywhere. The first segment is
  // literal, `*` stands for a part of any other, and a final `**` for all that lies below.
  kPath,
  // The same, but only a link counts: a file there is judged by its settings.
  kLinkPath,
  // The name of a file in a git directory's `hooks`.
  kHook,
  // The key of a git setting.
  kSetting,
  kSettingUnlessBoolean,
  kSettingIfShell,
  // The name of a directory of installed packages. No path pattern starts below one: packages ship
  // their authors' workflows and editor settings, which nothing reads there.
  kPackages,
};

struct Row {
  Test test;
  std::string_view what;
  // In lower case, separated by spaces.
  std::string_view patterns;
};

inline constexpr std::string_view kGitConfigLink = "git config link";

inline constexpr auto kList = std::to_array<Row>({
    {Test::kPath, "autostart entry",
     ".config/autostart/** .config/autostart-scripts/** .config/plasma-workspace/env/** "
     "xdg/autostart/** .xinitrc .xprofile .xsession .xsessionrc etc/x11/xsession.d/** "
     "etc/rc.local etc/rc*.d/** etc/init.d/** etc/init/** etc/inittab programs/startup/**"},
    {Test::kPath, "cron job",
     "etc/crontab etc/anacrontab etc/cron.*/** etc/crontabs/** etc/periodic/** spool/cron/** "
     "spool/anacron/** var/at/tabs/**"},
    {Test::kPath, "at job", "spool/at/** spool/atjobs/** var/at/jobs/**"},
    {Test::kPath, "systemd unit",
     "etc/systemd/system*/** etc/systemd/user*/** lib/systemd/system*/** lib/systemd/user*/** "
     "run/systemd/system*/** run/systemd/user*/** run/systemd/transient/** xdg/systemd/user/** "
     ".config/systemd/user*/** share/systemd/user/** .local/share/systemd/user/** "
     "etc/containers/systemd/** .config/containers/systemd/**"},
    {Test::kPath, "launch agent",
     "library/launchagents/** library/launchdaemons/** library/startupitems/**"},
    {Test::kPath, "shell start-up file",
     ".profile .bashrc .bashrc.d/** .bash_profile .bash_login .bash_logout .bash_aliases "
     ".bash_completion .zshenv .zprofile .zshrc .zlogin .zlogout .kshrc .mkshrc .cshrc .tcshrc "
     ".login .logout .pam_environment .config/fish/config.fish .config/fish/conf.d/** "
     ".config/environment.d/** .config/powershell/*profile.ps1 .oh-my-zsh/custom/** etc/profile "
     "etc/profile.d/** etc/bashrc etc/bash.bashrc etc/bash_completion.d/** etc/zsh/** etc/zshenv "
     "etc/zprofile etc/zshrc etc/csh.* etc/fish/config.fish etc/fish/conf.d/** etc/environment "
     "etc/environment.d/** etc/update-motd.d/**"},
    {Test::kPath, "direnv file", ".envrc .direnvrc .config/direnv/**"},
    {Test::kPath, "CI workflow",
     ".github/workflows/*.yml .github/workflows/*.yaml .gitea/workflows/** .forgejo/workflows/** "
     ".gitlab-ci.yml .circleci/config.yml .travis.yml .drone.yml .woodpecker.yml .woodpecker.yaml "
     ".woodpecker/** "
     ".buildkite/** .cirrus.yml .appveyor.yml appveyor.yml azure-pipelines.yml "
     "bitbucket-pipelines.yml jenkinsfile"},
    {Test::kPath, "authorized key",
     ".ssh/authorized_keys* .ssh/authorized_principals etc/ssh/authorized_keys* "
     "etc/ssh/authorized_keys*/** .rhosts .shosts .k5login"},
    {Test::kPath, "SSH configuration",
     ".ssh/rc .ssh/config .ssh/config.d/** .ssh/environment etc/ssh/sshrc etc/ssh/ssh*_config "
     "etc/ssh/ssh*_config.d/**"},
    {Test::kPath, "preloaded library", "ld.so.preload etc/ld.so.conf etc/ld.so.conf.d/**"},
    {Test::kPath, "sudo rule", "etc/sudoers etc/sudoers.d/** etc/doas.conf"},
    {Test::kPath, "login configuration", "etc/passwd etc/shadow etc/pam.d/** etc/polkit-1/**"},
    {Test::kPath, "system hook",
     "etc/udev/rules.d/** lib/udev/rules.d/** etc/modprobe.d/** etc/modules-load.d/** "
     "etc/apt/apt.conf.d/** etc/logrotate.d/** etc/networkmanager/dispatcher.d/**"},
    {Test::kPath, "Python start-up file",
     "site-packages/sitecustomize.py site-packages/usercustomize.py "
     "dist-packages/sitecustomize.py dist-packages/usercustomize.py "
     ".local/lib/python*/site-packages/*.pth .ipython/profile_*/startup/*.py"},
    {Test::kPath, "editor task or start-up file",
     ".vscode/tasks.json .idea/startup.xml .idea/watchertasks.xml .devcontainer.json "
     ".devcontainer/devcontainer.json .devcontainer/*/devcontainer.json .vimrc .exrc .nvim.lua "
     ".vim/plugin/** .config/nvim/init.* .config/nvim/plugin/** .emacs .emacs.d/init.el .gdbinit"},
    {Test::kPath, "coding-agent hook or server",
     ".claude/settings.json .claude/settings.local.json .claude/hooks/** .mcp.json "
     ".vscode/mcp.json .cursor/mcp.json .cursor/hooks.json .gemini/settings.json "
     ".codex/config.toml .github/hooks/*.json"},
    // A repository's core.hooksPath commonly points at these already.
    {Test::kPath, "git hook",
     ".husky/pre-* .husky/post-* .husky/*-msg .husky/_/** .githooks/pre-* .githooks/post-* "
     ".githooks/*-msg"},
    // Git takes hooks and settings from the directory that this file names.
    {Test::kPath, "git directory redirection", ".git/commondir"},
    {Test::kLinkPath, kGitConfigLink, ".gitconfig .config/git/config etc/gitconfig"},
    {Test::kHook, "git hook",
     "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit "
     "prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push "
     "pre-receive update proc-receive post-receive post-update reference-transaction "
     "push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman "
     "p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit post-index-change"},
    {Test::kSetting, "git config command",
     "core.hookspath core.sshcommand core.gitproxy core.askpass core.alternaterefscommand "
     "credential.helper credential.*.helper diff.external diff.*.command diff.*.textconv "
     "merge.*.driver difftool.*.cmd difftool.*.path mergetool.*.cmd mergetool.*.path "
     "browser.*.cmd browser.*.path man.*.cmd man.*.path guitool.*.cmd gpg.program gpg.*.program "
     "gpg.*.defaultkeycommand remote.*.uploadpack remote.*.receivepack remote.*.vcs "
     "uploadpack.packobjectshook interactive.difffilter init.templatedir hook.*.command "
     "trailer.*.command trailer.*.cmd tar.*.command sendemail.*cmd sendemail.*smtpserver "
     "imap.tunnel instaweb.httpd gc.recentobjectshook protocol.allow protocol.*.allow"},
    {Test::kSetting, "git config include", "include.path includeif.*.path"},
    {Test::kSettingUnlessBoolean, "git config command",
     "core.fsmonitor core.pager core.editor sequence.editor pager.* filter.*"},
    {Test::kSettingIfShell, "git config command",
     "alias.* submodule.*.update submodule.*.url remote.* branch.*.remote branch.*.pushremote"},
    {Test::kPackages, "", "site-packages dist-packages node_modules"},
});

}  // namespace evpack::rules::persistence
