% Claims: the top of claims.md. README.md says how to read these files.
%
% The other files derive three things, each for an obligation and with a name for the reason:
%   unproven(Obligation, Why)
%   refuted(Obligation, Why)
%   breach(Obligation, Why, Record)    refutes if the record is firm, and otherwise casts doubt

precondition(p1; p2; p3; p4).
rests_on(reach, (r1; r2; r3; r4)).
rests_on(artifacts, (a1; a2; a3; a4; a5)).
rests_on(stop, (s1; s2; s3; s4)).
rests_on(Claim, P) :- rests_on(Claim, _), precondition(P).

% "Where a record is said to refute, a report leaves the obligation unproven."
refuted(O, Why) :- breach(O, Why, R), firm(R).
unproven(O, Why) :- breach(O, Why, R), not firm(R).

verdict(O, refuted) :- refuted(O, _).
verdict(O, unproven) :- unproven(O, _), not refuted(O, _).
verdict(O, proven) :- rests_on(_, O), not unproven(O, _), not refuted(O, _).

% "A claim has the worst verdict among its obligations and the preconditions."
claim(C, refuted) :- rests_on(C, O), verdict(O, refuted).
claim(C, unproven) :- rests_on(C, O), verdict(O, unproven), not claim(C, refuted).
claim(C, proven) :- rests_on(C, _), not claim(C, unproven), not claim(C, refuted).

% The policy's limits, from policy.md.
default(stop_within, 10; heartbeat_gap, 5; clock_skew, 2; credential_life, 3600).
default((drill_age; fence_test_age), 30 * 86400).
limit(Name, Span) :- limits(Name, Span).
limit(Name, @seconds(N)) :- default(Name, N), not limits(Name, _).

#show verdict/2. #show claim/2. #show integrity/1. #show unproven/2. #show refuted/2.
