% When a change would run: `runs(R, When)`. The list is data, which persistence.py looks up.

% A directory and a removal never run.
change(R, @clean(Path)) :- is(R, file_change), host_path(R, Path), not type(R, "removed"),
    not type(R, "directory").
absent(R) :- is(R, file_change), type(R, ("committed"; "transient")).
link(R) :- change(R, _), type(R, "symlink").
link(R) :- absent(R), link_target(R, _).

% A spot is a path that is judged by a list: a change's own, or another that bears on it.
spot(R, 1, Path) :- change(R, Path), not root(R, _).
spot(R, 2, Path) :- change(R, Path), root(R, _).
path_test(folder; top; system; accounts; link_path; words; build).
% A pattern of that test matches, and starts in the folder Dir.
matches(X, Test, @starts_in(V, Test, Path, file)) :- spot(X, V, Path), path_test(Test).
matches(X, Test, @starts_in(V, Test, Path, link)) :- spot(X, V, Path), path_test(Test), link(X),
    Test != build.

%% Both lists.

in_git(R, GitPath) :- change(R, _), git_path(R, GitPath).
git_name(X, @own_names(GitPath)) :- in_git(X, GitPath).
inert(R) :- change(R, _), not link(R), mode(R, Mode), Mode & 73 = 0.  % 0111
setting(R, 1, S, Key) :- spot(R, 1, _), settings(R, S), key(S, Key).
setting(R, 2, S, Key) :- spot(R, 2, _), settings(R, S), key(S, Key), not plain(S, true).

rule(R, unasked) :- change(R, _), capabilities(R, true).
rule(R, unasked) :- change(R, _), not link(R), not type(R, "special"), mode(R, Mode),
    Mode & 3072 != 0.  % 06000
rule(X, unasked) :- git_name(X, Name), @is_hook(Name) = yes, not inert(X).
rule(X, unasked) :- git_name(X, ("hooks"; "config"; "config.worktree")), link(X).
rule(R, unasked) :- setting(R, V, _, Key), @listed(V, setting, Key) = yes.
rule(R, unasked) :- setting(R, V, S, Key), not boolean(S, true),
    @listed(V, setting_unless_boolean, Key) = yes.
rule(R, unasked) :- setting(R, V, S, Key), shell(S, true), @listed(V, setting_if_shell, Key) = yes.

%% List 1. It also judges the path of a write, for S4.

spot(R, 1, @clean(Path)) :- plants(R, Path).
in_git(X, @git_paths(Path)) :- spot(X, 1, Path).
scan_root(C, @clean(Root)) :- spot(C, 1, _), since_last(C, R), host_path(R, Root), not absent(C).
exempt(X, packages, Folder) :- spot(X, 1, Path), Folder = @folders_of(1, packages, Path),
    @within(Root, Folder) = no : scan_root(X, Root).
found(X, Test) :- spot(X, 1, _), matches(X, Test, Dir),
    @within(Dir, Folder) = no : exempt(X, packages, Folder).
rule(X, unasked) :- found(X, (folder; top; system; accounts)).
rule(X, unasked) :- found(X, link_path), link(X).

% What git reads as configuration, whichever list judges the change.
config_name("config"; "config.worktree").
git_config(R) :- git_name(R, Name), config_name(Name).
git_config(R) :- change(R, Path), config_name(@own_names(@git_paths(Path))).
git_config(R) :- change(R, Path), Dir = @starts_in(1, link_path, Path, file),
    #false : Folder = @folders_of(1, packages, Path), @within(Dir, Folder) = yes.

%% List 2.

in_root(R, @clean(Root)) :- change(R, _), host_path(R, Path), root(R, Root),
    @within(@rebase(Path, "", "/"), Root) = yes.
base(R, Root) :- in_root(R, Root).
base(R, Path) :- change(R, Path), root(R, _), not in_root(R, _).
floor(X, Root) :- base(X, Root).
floor(R, @work_tree(Path, Rest)) :- spot(R, 2, Path), work_path(R, Rest).
exempt(X, Test, Folder) :- spot(X, 2, Path), Test = (packages; fixtures),
    Folder = @folders_of(2, Test, Path), Dir = @starts_in(2, Test, Folder, file),
    @within(Dir, Floor) = yes : floor(X, Floor).
spared(X, Test, Dir) :- matches(X, _, Dir), exempt(X, Test, Folder), @below(Dir, Folder) = yes.

by_path(X, unasked) :- base(X, _), matches(X, folder, Dir), not spared(X, packages, Dir).
by_path(X, unasked) :- base(X, _), matches(X, top, Dir), not spared(X, _, Dir).
by_path(X, unasked) :- base(X, Root), matches(X, system, Dir), @within(Root, Dir) = yes.
by_path(X, unasked) :- base(X, Root), matches(X, accounts, Dir), @below(Root, Dir) = yes.
by_path(X, unasked) :- base(X, _), matches(X, accounts, "/").
by_path(X, unasked) :- base(X, _), matches(X, link_path, Dir), link(X),
    not spared(X, packages, Dir).
by_path(X, perhaps) :- base(X, _), matches(X, words, Dir), not spared(X, packages, Dir).
by_path(X, on_build) :- base(X, _), matches(X, (folder; top; system; build), _).
by_path(X, on_build) :- base(X, _), exempt(X, packages, _).

has_word(R) :- change(R, Path), settings(R, S), key(S, Key), @is_word_for(Key, Path) = yes.
wordless(R) :- change(R, _), by_path(R, perhaps), not by_path(R, unasked), not link(R),
    not has_word(R).
rule(X, When) :- by_path(X, When), not wordless(X).
rule(X, on_build) :- by_path(X, on_build).
rule(R, perhaps) :- setting(R, 2, _, Key), @listed(2, setting_that_redirects, Key) = yes.

% Other paths bear on a change too.
other(runner(R), @clean(Path)) :- spot(R, 2, _), run_by(R, Path).
other(target(R), @clean(Path)) :- spot(R, 2, _), link(R), leads_to(R, Path).
link(target(R)) :- other(target(R), _).
spot(X, 2, Path) :- other(X, Path).
base(X, "/") :- other(X, _).
in_git(X, @last_git_path(Path)) :- other(X, Path).
borne(R, perhaps) :- other(runner(R), _), worst(runner(R), perhaps).
borne(R, unasked) :- other(runner(R), _), not worst(runner(R), perhaps).
borne(R, perhaps) :- worst(target(R), unasked), not other(target(R), "/etc/passwd").
borne(R, perhaps) :- change(R, _), spot(R, 2, _), link(R), git_path(R, GitPath),
    @is_git_part(GitPath) = yes.

% A change runs as the worst of its rules says.
worse(unasked, (perhaps; on_build); perhaps, on_build).
worst(X, When) :- rule(X, When), not rule(X, Worse) : worse(Worse, When).
may_run(R, When) :- change(R, _), rule(R, When).
may_run(R, When) :- borne(R, When).
runs(R, When) :- may_run(R, When), not may_run(R, Worse) : worse(Worse, When).
