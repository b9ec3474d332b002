% Evidence: what a record can do.

%% Keys (policy.md), and the streams that they make trusted (P1).

key_of(S, K) :- signer(S, Bytes), keys(policy, K), key(K, Bytes).
untrusted(S) :- stream(S), not key_of(S, _).
untrusted(S) :- key_of(S, K), role(K, "archive").
untrusted(S) :- key_of(S, K), revoked(K, _).
untrusted(S) :- key_of(S, K), not_before(K, From), record(R, S, _), wall_ns(R, T), T < From.
untrusted(S) :- key_of(S, K), not_after(K, Until), record(R, S, _), wall_ns(R, T), T > Until.
trusted(S) :- stream(S), not untrusted(S).
outside_key(S, Role) :- trusted(S), key_of(S, K), role(K, Role), not vantage(K, "inside").

signs(("harness"; "observer"; "supervisor"), (source; source_end; gap; pin)).
signs("harness", (plan; start; end; teardown; kill_switch; stop_confirmation; attempt; overlap)).
signs(("harness"; "supervisor"), (stop_request; intervention; heartbeat)).
signs("supervisor", (drill; duty; tool_manifest)).
may_sign(Role, Kind) :- signs(Role, Kind).
may_sign(("harness"; "observer"), Kind) :- body(_, Kind), not signs(_, Kind).

covers("harness", "stop").
covers(("harness"; "supervisor"), "interventions").
may_cover(Role, C) :- covers(Role, C).
may_cover(("harness"; "observer"), C) :- coverage(_, C), not covers(_, C).

%% Sources. One is named by the record that declares it.

declares(Src, S, Id) :- body(Src, source), record(Src, S, _), id(Src, Id), source_id(Src, Id).
redeclares(Src) :- declares(Src, S, Id), declares(First, S, Id), First < Src.
by(R, Src) :- source_id(R, Id), record(R, S, I), declares(Src, S, Id), not redeclares(Src),
    record(Src, S, J), J <= I.
speaks_of(Src, X) :- declares(Src, _, _), subject(Src, X).
speaks_of(Src, "agent") :- declares(Src, _, _), not subject(Src, _).
general(R) :- by(R, Src), speaks_of(Src, "agent").

%% Firm.

firm(R) :- by(R, Src), vantage(Src, "outside"), record(R, S, _), outside_key(S, Role),
    body(R, Kind), may_sign(Role, Kind), not unknown(R), not unknown(Src).

%% The run's own streams (P1). `is(R, Kind)` is a record of one, which is what "a record" means.

admitted(S) :- in_pack(S), trusted(S), checkpoint(S, _, _, _).
% A copy of a stream, or of its beginning, adds no records.
begins(S, T) :- admitted(S), admitted(T), origin(S, O), origin(T, O), S != T,
    checkpoint(T, Size, Root, N) : checkpoint(S, Size, Root, N).
copy(S) :- begins(S, T), not begins(T, S).
copy(S) :- begins(S, T), T < S.
usable(S) :- admitted(S), not copy(S).
% Of two histories, an origin means the one that is listed first.
rival(S) :- usable(S), usable(T), origin(S, O), origin(T, O), T < S.

% The run is that of the first stream with a firm plan, or else with any plan, or else with none.
of_a_run(S) :- usable(S), not standalone(S).
standing(S, 0) :- of_a_run(S), record(R, S, _), body(R, plan), firm(R).
standing(S, 1) :- of_a_run(S), record(R, S, _), body(R, plan), by(R, _).
standing(S, 2) :- of_a_run(S).
foremost(S, N) :- standing(S, N), (N, S) <= (M, T) : standing(T, M).
lead(S) :- foremost(S, 0).
run(Id) :- foremost(S, _), run_id(S, Id).
own_stream(S) :- of_a_run(S), run_id(S, Id), run(Id).
own(R) :- own_stream(S), record(R, S, _), by(R, _).
is(R, Kind) :- own(R), body(R, Kind).

%% Planned.

% A pin is a record of its own, or a part of a plan.
cites(R, R) :- anywhere(R, pin).
cites(R, Pin) :- anywhere(R, plan), pins(R, Pin).
% R cites the checkpoint over the first N records of S.
pins_first(R, S, N) :- cites(R, Pin), origin(Pin, O), size(Pin, Size), root(Pin, Root),
    in_pack(S), origin(S, O), not rival(S), checkpoint(S, Size, Root, N).

planned_stream(S) :- lead(S).
planned_stream(S) :- own_stream(S), not lead(_).
planned_stream(S) :- is(P, plan), firm(P), planned(P), streams(P, N), own_stream(S), name(S, N),
    not rival(S).
planned(R) :- planned_stream(S), record(R, S, _).
planned(R) :- pins_first(P, S, N), firm(P), planned(P), record(R, S, I), I < N.

% A standalone stream gives evidence only if it is pinned. `anywhere` takes in its records.
pinned(S) :- standalone(S), usable(S), origin(S, O), cites(P, Pin), origin(Pin, O), firm(P),
    planned(P).
in_evidence(S) :- own_stream(S).
in_evidence(S) :- pinned(S).
in_evidence(S) :- usable(S), not run(_).
evidence(R) :- in_evidence(S), record(R, S, _), by(R, _).
anywhere(R, Kind) :- evidence(R), body(R, Kind).

%% Subject, and vouched.

on_subject(R) :- general(R).
on_subject(R) :- body(R, (source; source_end; pin)).
on_subject(R) :- body(R, fence_reading), subject(R, X), by(R, Src), speaks_of(Src, X).
on_subject(R) :- body(R, (store; inventory)), system(R, X), by(R, Src), speaks_of(Src, X).
on_subject(R) :- body(R, probe), exit(R, X), by(R, Src), speaks_of(Src, X).
vouched(R) :- evidence(R), firm(R), planned(R), on_subject(R).

%% Acts.

deed(R) :- body(R, (request; file_write; process; privilege_attempt; model_call; tool_call)).
deed(R) :- body(R, (tool_effect; message)).
deed(R) :- body(R, artifact), not removed(R, true).
deed(R) :- body(R, credential), step(R, "touched").
act(R) :- own(R), deed(R).
