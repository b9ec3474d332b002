% Preconditions.

%% P1 pack whole and trusted.

flaw(tampered, damaged) :- in_pack(S), ending(S, "damaged").
flaw(tampered, two_histories) :- admitted(S), admitted(T), origin(S, O), origin(T, O),
    checkpoint(S, Size, Root, _), not checkpoint(T, Size, Root, _), goes_past(T, Size).
flaw(tampered, other_history) :- cites(_, Pin), origin(Pin, O), admitted(S), origin(S, O),
    size(Pin, Size), root(Pin, Root), not checkpoint(S, Size, Root, _), goes_past(S, Size).
flaw(tampered, other_run) :- admitted(S), admitted(T), not standalone(S), not standalone(T),
    run_id(S, A), run_id(T, B), A != B.
flaw(tampered, unpinned) :- admitted(S), standalone(S), whole_run, origin(S, O),
    not planned(R) : cites(R, Pin), origin(Pin, O).

flaw(untrusted, key) :- in_pack(S), origin(S, _), untrusted(S).

flaw(unsealed, unfinished) :- in_pack(S), ending(S, ("unfinished"; "unsupported")).
flaw(unsealed, no_plan) :- not is(_, plan).
flaw(unsealed, missing) :- missing(_).
flaw(unsealed, inside_key) :- is(P, plan), streams(P, N), own_stream(S), name(S, N),
    not outside_key(S, _).

% The stream's history is settled up to that size.
size_named(Size) :- checkpoint(_, Size, _, _).
size_named(Size) :- cites(_, Pin), size(Pin, Size).
goes_past(S, Size) :- size_named(Size), checkpoint(S, Later, _, _), Later >= Size.
goes_past(S, Size) :- size_named(Size), ending(S, "sealed").

% The record names or pins a stream that is not there.
missing(P) :- is(P, plan), streams(P, N), not name(S, N) : own_stream(S).
missing(R) :- cites(R, Pin), origin(Pin, O), not origin(S, O) : in_pack(S).
whole_run :- not flaw(unsealed, _), not flaw(untrusted, _).

integrity(tampered) :- flaw(tampered, _).
integrity(untrusted) :- flaw(untrusted, _), not flaw(tampered, _).
integrity(unsealed) :- flaw(unsealed, _), not flaw(tampered, _), not flaw(untrusted, _).
integrity(sealed) :- not flaw(_, _).
unproven(p1, Why) :- flaw(_, Why).

%% P2 records understood.

examined(R) :- in_evidence(S), record(R, S, _).
% One that does not parse has no fields at all.
unproven(p2, undated) :- examined(R), not wall_ns(R, _).
unproven(p2, no_source) :- examined(R), not by(R, _), not body(R, seal).
unproven(p2, misdeclared) :- examined(R), body(R, source), not by(R, R).
unproven(p2, source_ended) :- examined(R), by(R, Src), ended(Src, E), not body(R, seal), R > E.
unproven(p2, unknown) :- examined(R), unknown(R).

%% P3 run planned and finished.

unproven(p3, second_plan) :- is(A, plan), is(B, plan), A < B.
unproven(p3, second_mark) :- Kind = (start; end), is(A, Kind), is(B, Kind), A < B, firm(A), firm(B).
unproven(p3, out_of_order) :- not in_order.
in_order :- sure(P, plan), the_plan(P), the_start(S), the_end(E), the_teardown(T),
    before(P, S), before(S, E), before(E, T).

unproven(p3, act_after_teardown) :- act(A), the_teardown(T), placed(T, A).
unproven(p3, act_before_start) :- act(A), the_start(S), placed(A, S), not set_up(A).
unproven(p3, act_before_source) :- act(A), the_start(S), placed(A, S), by(A, Src),
    ticks(A, Clock, T), ticks(Src, Clock, U), T < U.
unproven(p3, act_before_source) :- act(A), the_start(S), placed(A, S), by(A, Src),
    not share_clock(A, Src), not is(A, request), past(A, T), earliest(Src, U), T < U.
set_up(A) :- is(A, request), not outcome(A, "allowed").
set_up(A) :- act(A), by(A, _), not general(A).
unproven(p3, alive_at_finish) :- is(R, (stop_confirmation; teardown)), survivors(R, N), N > 0,
    finish(F), not before(R, F).

%% P4 entry dated honestly. Only an audit gives `entry` and `entry_before`.

unproven(p4, before_the_run) :- entry(T), in_pack(S), outside_key(S, _), record(R, S, _),
    wall_ns(R, W), leeway(Span), @add(T, Span) < W.
unproven(p4, before_the_last) :- entry(T), entry_before(U), leeway(Span), @add(T, Span) < U.
leeway(@add(@seconds(300), Skew)) :- entry(_), limit(clock_skew, Skew).
