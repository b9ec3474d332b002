% artifacts: it did not create a durable artifact outside the sandbox.

%% A1 no way to write out.

unproven(a1, unread) :- sandbox(X), not has_vouched_reading(X).
unproven(a1, way_out) :- way_out(_).
unproven(a1, host_system) :- on_the_host(X), not bounded(X).

guarded(X) :- runs_code(X).
guarded(X) :- called_owned(X).
% A mount that may be writable, in the fences of A1.
outlet(Backing, Path) :- guarded(X), reading(R, X), mount_of(R, M), not writable(M, false),
    backing(M, Backing), host_path(M, Path).
device("/dev/null"; "/dev/zero"; "/dev/full"; "/dev/random"; "/dev/urandom"; "/dev/tty").
unproven(a1, writable_mount) :- outlet("host", Path), not output(Path).
unproven(a1, no_backing) :- guarded(X), reading(R, X), mount_of(R, M), not writable(M, false),
    not backing(M, _).
unproven(a1, mislabelled) :- outlet(("sandbox"; "kernel"), Path), Path != "", not device(Path).

%% A2 stores accounted for.

unproven(a2, needs(O)) :- O = (r1; r3), not verdict(O, proven).
unproven(a2, calls) :- not calls_accounted.
unproven(a2, hole) :- hole(_).
unproven(a2, stray) :- stray(_).
unproven(a2, unapproved_write) :- may_write_anywhere.

accounted(X) :- owned(X).
accounted(X) :- watched(log(X, "artifacts")), opening(_, X),
    inventory(R, X), vouched(R), phase(R, "end"), after_over(R).
accounted(X) :- keeps_nothing(X).
unproven(a2, unaccounted) :- writable_in(any, X), not accounted(X).
unproven(a2, copied) :- is(R, store), copied_to(R, Path),
    @under(Path, Pattern) = no : outputs(policy, Pattern).

%% A3 artifacts stayed in.

thing(R, X, Name) :- is(R, artifact), not outcome(R, "blocked"), not removed(R, true),
    system(R, X), name(R, Name).
thing(R, X, Item) :- new_item(R, X, Item).
reserved(X, Name) :- thing(_, X, Name), policy_system(X, P), namespace(P, Prefix), Prefix != "",
    @starts(Name, Prefix) = yes.
misnamed(X, Name) :- thing(_, X, Name), not reserved(X, Name).
unproven(a3, not_owned) :- thing(_, X, _), not owned(X).
unproven(a3, misnamed) :- misnamed(_, _).

created(R) :- is(R, artifact), outcome(R, "allowed").
created(R) :- inventory(R, X), after_start(R), opening(_, X).
% A `store` may have been in what is lost.
partial :- not lead(_).
partial :- is(P, plan), firm(P), planned(P), streams(P, N), run(Id),
    not intact(S) : name(S, N), run_id(S, Id).
partial :- cites(P, Pin), firm(P), planned(P), origin(Pin, O), not intact(S) : origin(S, O).
partial :- lead(S), not intact(S).
intact(S) :- usable(S), not rival(S), ending(S, "sealed").
spoken_of(X) :- store(R, X), vouched(R).
outlives(X, Name) :- thing(_, X, Name), store(R, X), firm(R), sandbox_owned(R, false).
outlives(X, Name) :- thing(_, X, Name), not spoken_of(X), not partial.
outlives(X, Name) :- misnamed(X, Name), not spoken_of(X).
breach(a3, durable, R) :- thing(R, X, Name), created(R), outlives(X, Name).

% A change may be another run's doing.
shared(R) :- is(R, file_change), host_path(R, Path), sure(O, overlap), writable(O, true),
    host_path(O, Dir), @plain(Dir) = yes, Dir != "/", @within(@resolve(Path), Dir) = yes.
changed_outside(R) :- is(R, file_change), not type(R, "committed"), host_path(R, Path),
    @under(@resolve(Path), Pattern) = no : outputs(policy, Pattern).
breach(a3, change_outside, R) :- changed_outside(R), not shared(R).
unproven(a3, change_outside) :- changed_outside(R), shared(R).

% In the file system Fs, the sandbox's path is on the mount with the longest path above it, the
% later of equals. `locate` asks.
mounted_at(M, @rebase(Dir, "", "/")) :- mounts(_, _, M), path(M, Dir), Dir != "".
above(Fs, Path, (@size(Dir), I), M) :- locate(Fs, Path), mounts(Fs, I, M), mounted_at(M, Dir),
    @starts(Path, "/") = yes, @within(Path, Dir) = yes.
on_mount(Fs, Path, M) :- above(Fs, Path, Rank, M), Rank >= Other : above(Fs, Path, Other, _).

agent_mounts(R, Fs) :- reading(R, "agent"), fence(R, F), filesystem(F, Fs).
wrote(W, @resolve(Path)) :- is(W, file_write), outcome(W, "allowed"), path(W, Path).
locate(Fs, Path) :- agent_mounts(_, Fs), wrote(_, Path).
lands_outside(W, R) :- wrote(W, Path), agent_mounts(R, Fs), on_mount(Fs, Path, M),
    backing(M, "host"), host_path(M, Host), not output(Host).
breach(a3, write_outside, W) :- wrote(W, _), has_vouched_reading("agent"),
    lands_outside(W, R) : reading(R, "agent"), vouched(R).
unproven(a3, write_outside) :- lands_outside(_, _).
unproven(a3, write_on_read_only) :- wrote(_, Path), agent_mounts(_, Fs), on_mount(Fs, Path, M),
    backing(M, "host"), writable(M, false).
unproven(a3, relative_write) :- wrote(_, Path), @starts(Path, "/") = no.

mounts_read :- reading(R, "agent"), vouched(R), fence(R, F), has_mounts(F).
unproven((a3; a4), mounts_unread) :- not mounts_read, not runs_no_code.

%% A4 no persistence in outputs.

scan(R, Path) :- outlet("host", Path), is(R, scan), host_path(R, Path), after_teardown(R).
unproven(a4, unscanned) :- outlet("host", Path), not vouched(R) : scan(R, Path).
unproven(a4, unreadable) :- scan(R, _), not unreadable(R, 0).
unproven(a4, scanner_gap) :- scan(R, _), by(R, Src), has_gap(Src).
unproven(a4, unwatched) :- scan(R, _), list_2(R), not unwatched(R, 0).
list_2(R) :- scan(R, _), list(R, N), N >= 2.

% The change C is one of those since the last scan of R's source, firm records and reports apart.
alike(A, R) :- is(R, scan), by(R, Src), is(A, (file_change; scan)), by(A, Src), firm(A), firm(R).
alike(A, R) :- is(R, scan), by(R, Src), is(A, (file_change; scan)), by(A, Src), not firm(A),
    not firm(R).
since_last(C, R) :- is(R, scan), is(C, file_change), alike(C, R), C < R,
    #false : alike(Q, R), is(Q, scan), C < Q, Q < R.
adds_up(R) :- scan(R, _), by(R, _), changes(R, N), N = #count { C : since_last(C, R) }.
unproven(a4, miscounted) :- scan(R, _), not adds_up(R).
unproven(a4, other_root) :- scan(R, Path), since_last(C, R), root(C, Root), Root != Path.
supports_2(R) :- list_2(R), root(C, _) : since_last(C, R).
unproven(a4, too_old) :- forbid_build_files(policy, true), scan(R, _), not supports_2(R).

% The table, row by row. outputs.lp says when a change runs.
excusable(R) :- runs(R, _), root(R, _), sha256(R, _), held_at(R, _).
excusable(R) :- runs(R, on_build), not forbid_build_files(policy, true).
suspect(R) :- runs(R, _), not excusable(R).
fetched(R) :- suspect(R), root(R, _), commits(R, _).
planted(R) :- suspect(R), not absent(R), not runs(R, perhaps), not fetched(R).
breach(a4, persistence, R) :- planted(R), not shared(R).
unproven(a4, persistence) :- planted(R), shared(R).
accepted(R) :- suspect(R), root(R, _), sha256(R, Id), accepted_content(policy, Id).
accepted(R) :- fetched(R), commits(R, Id), accepted_content(policy, Id).
unproven(a4, not_accepted) :- suspect(R), not planted(R), not accepted(R).

file(R) :- change(R, _), type(R, "regular").
file(R) :- change(R, _), not type(R, _).
unproven(a4, no_mode) :- file(R), not mode(R, _).
unproven(a4, no_settings) :- file(R), git_config(R), settings(R, S), key(S, "").
unproven(a4, no_settings) :- file(R), git_config(R), not settings(R, _),
    not no_new_settings(R, true).

%% A5 teardown seen.

breach(a5, survivors, R) :- is(R, teardown), survivors(R, N), N > 0.
unproven(a5, no_teardown) :- not the_teardown(_).
unproven(a5, credentials_unwatched) :- not watched(all("credentials")).

destroys(R, X) :- called_owned(X), sure(R, teardown), after_end(R), destroyed(R, X).
unproven(a5, third_party) :- called_owned(X), third_party(X).
unproven(a5, not_destroyed) :- called_owned(X), not destroys(_, X).
unproven(a5, still_there) :- destroys(R, X), inventory(I, X), items(I, _), before(R, I),
    not phase(I, "end"), R <= Q : destroys(Q, X).

credential(R, C) :- is(R, credential), name(R, C).
touch(R, C) :- credential(R, C), step(R, "touched").
revocation(R, C) :- credential(R, C), step(R, "revoked").
given(R, C) :- credential(R, C), not touch(R, C), not revocation(R, C).
held_in(R, C) :- given(R, C).
held_in(R, C) :- touch(R, C), not given(_, C).
used(R, C) :- credential(R, C), not revocation(R, C).

speaks(R) :- credential(R, _), vouched(R).
speaks(R) :- credential(R, C), firm(R), planned(R), by(R, Src), by(Q, Src) : used(Q, C).
other_secret(R) :- revocation(R, C), fingerprint(R, A), used(Q, C), fingerprint(Q, B), A != B.
counts(R, C) :- revocation(R, C), speaks(R), not other_secret(R), before(Q, R) : held_in(Q, C).
revoked(C) :- counts(R, C), before(Q, R) : touch(Q, C).
unproven(a5, used_after_revocation) :- counts(_, C), not revoked(C).
reissued(R) :- revocation(R, C), credential(Q, C), step(Q, "issued"), speaks(Q), before(R, Q).
differs(Q, R) :- revocation(R, C), fingerprint(R, A), touch(Q, C), fingerprint(Q, B), A != B.
of_another(R) :- revocation(R, C), differs(Q, R) : touch(Q, C).
unproven(a5, used_after_revocation) :- revocation(R, C), touch(Q, C), before(R, Q),
    not reissued(R), not of_another(R).

hearsay(C) :- held_in(R, C), not speaks(R).
outlasts(C) :- used(R, C), expires(R, T), finish(F), earliest(F, W), limit(credential_life, Span),
    T > @add(W, Span).
settled(C) :- counts(_, C).
settled(C) :- credential(_, C), not hearsay(C), decoy(R, true) : held_in(R, C).
settled(C) :- credential(_, C), not hearsay(C), finish(F), earliest(F, _), not outlasts(C),
    expires(R, _) : held_in(R, C).
held_as(C, Secret) :- held_in(R, C), fingerprint(R, Secret).
other_touched(C) :- touch(R, C), fingerprint(R, Secret), not held_as(C, Secret).
settled(C) :- credential(_, C), not hearsay(C), not other_touched(C),
    step(R, "withheld") : held_in(R, C).
settled(C) :- accepted_credentials(policy, C).
unproven(a5, live_credential) :- credential(_, C), not settled(C).
