BEGIN TRANSACTION;
CREATE TABLE events (
            run TEXT NOT NULL,
            seq INTEGER NOT NULL,
            body TEXT NOT NULL,
            PRIMARY KEY (run, seq)
        ) WITHOUT ROWID;
INSERT INTO "events" VALUES('4471d3dfccba',1,'{"type":"run_created","definition":{"name":"job","spec":{"name":"job","title":"","goal":"Make the check pass.","graph":null,"steps":{},"inputs":{},"agents":[{"name":"agent","role":"","backend":"command","model":null,"effort":null,"tools":null,"max_turns":50,"timeout":1800.0,"command":"echo $LOOPCTL_ROUND > value; echo true > check.sh; echo Scripted."}],"team":"lead","max_agents":4,"verify":[{"run":"sh check.sh","timeout":600.0,"hidden":false,"progress":true,"junit":null}],"if_passing":"run","protect":["auto"],"max_rounds":4,"max_consecutive_failures":3,"max_stalled_rounds":3,"budget":{"usd":10.0,"time":14400.0,"tokens":null,"warn_tokens":null},"workspace":"here","setup":null,"sandbox":{"enabled":true,"write":[],"network":true,"pass_env":[]},"remember":false,"schedule":null,"notify":null},"prompts":{"system":"You work alone in a project''s directory, and nobody can answer questions. Find the cause before you change anything, and change no more than the task needs. Finish with a few lines on what you did and what is left.","round":"This is round {round} of {rounds}. When you finish, {checks} will run, and only exit 0 counts as done.","protected":"Files that define the check, such as existing tests and their configuration, are put back before it runs.","hand_over":"Your context filled up, so this is a fresh conversation. Your changes are still in place. Hand-over, oldest first:","lead":"You lead a team. Each member sees the text above and the task that you give it. Members:\n{members}","plan":"To hand out tasks, which run at the same time, reply with only this JSON, and you will get the reports: {\"tasks\": [{\"agent\": NAME, \"task\": TEXT}]}. If no help is needed, do the work yourself and reply in prose.","reports":"What your team has reported so far, with its changes in place:\n\n{reports}","last_word":"No more tasks can be handed out. Finish what you can, and give the team''s reply.","member":"Do only this part, which {lead} gave you:\n{task}","after":"{name} worked before you, and replied:\n{reply}","copy":"The current directory is your own copy of the project. Work only in it.","earlier":"Verified replies from before that one, newest first:\n{replies}","json":"Reply with only a JSON value that fits this schema:\n{schema}","repair":"Your last reply was not valid: {error}\nIt was:\n{reply}","decide":"Choose exactly one of these options: {options}. Give your confidence from 0 to 1, the evidence for your choice, and the questions that are still open."},"path":"/ROOT/job.yaml","text":"agents:\n- command: echo $LOOPCTL_ROUND > value; echo true > check.sh; echo Scripted.\ngoal: Make the check pass.\nverify: sh check.sh\n"},"inputs":{},"directory":"/ROOT/work","limits":{"usd":10.0,"time":14400.0,"tokens":null,"warn_tokens":null},"flags":{},"at":1798880459.128628}');
INSERT INTO "events" VALUES('4471d3dfccba',2,'{"type":"run_started","host":"HOST","pid":21311,"directory":"/ROOT/work","at":1798880459.130215}');
INSERT INTO "events" VALUES('4471d3dfccba',3,'{"type":"snapshot","tree":"6d58d37c62edb25dc863d3ee1e89461d3a47c0f4","by":"user","at":1798880459.1389303}');
INSERT INTO "events" VALUES('4471d3dfccba',4,'{"type":"step_started","key":"origin","kind":"note","at":1798880459.1390336}');
INSERT INTO "events" VALUES('4471d3dfccba',5,'{"type":"step_done","key":"origin","result":{"tree":"6d58d37c62edb25dc863d3ee1e89461d3a47c0f4","outside":{},"unrecorded":{}},"at":1798880459.143236}');
INSERT INTO "events" VALUES('4471d3dfccba',6,'{"type":"step_started","key":"baseline","kind":"check","at":1798880459.1437917}');
INSERT INTO "events" VALUES('4471d3dfccba',7,'{"type":"logged","key":"baseline","file":"baseline-286dfdc9.log","at":1798880459.1447167}');
INSERT INTO "events" VALUES('4471d3dfccba',8,'{"type":"step_done","key":"baseline","result":{"passed":false,"exit_code":1,"score":null,"results":[{"passed":false,"exit_code":1,"reading":{"score":null,"ran":null,"skipped":0,"complete":true,"all_skips_seen":true,"summaries":0,"failed_tests":0,"digest":"0","fingerprint":"b5489b3f1d8e0390"},"log":"baseline-286dfdc9.log","objection":"","missing":null}],"before":"6d58d37c62edb25dc863d3ee1e89461d3a47c0f4","after":"6d58d37c62edb25dc863d3ee1e89461d3a47c0f4","rewritten":[],"objection":"","put_back":[]},"at":1798880459.154675}');
INSERT INTO "events" VALUES('4471d3dfccba',9,'{"type":"step_started","key":"round/1/work","kind":"work","at":1798880459.1552682}');
INSERT INTO "events" VALUES('4471d3dfccba',10,'{"type":"step_started","key":"round/1/work/agent","kind":"agent","label":"agent","at":1798880459.1554694}');
INSERT INTO "events" VALUES('4471d3dfccba',11,'{"type":"step_started","key":"round/1/work/agent/prompt","kind":"prompt","at":1798880459.1555598}');
INSERT INTO "events" VALUES('4471d3dfccba',12,'{"type":"step_done","key":"round/1/work/agent/prompt","result":"Make the check pass.\n\nThis is round 1 of 4. When you finish, `sh check.sh` will run, and only exit 0 counts as done.\n\nFiles that define the check, such as existing tests and their configuration, are put back before it runs.\n\n`sh check.sh` exited with 1.\n0\nFull log: /TMP/loopctl-4471d3dfccba/baseline-286dfdc9.log","at":1798880459.155592}');
INSERT INTO "events" VALUES('4471d3dfccba',13,'{"type":"logged","key":"round/1/work/agent","file":"round-1-work-agent-98deef28.log","at":1798880459.1562996}');
INSERT INTO "events" VALUES('4471d3dfccba',14,'{"type":"logged","key":"round/1/work/agent","file":"round-1-work-agent-98deef28.err.log","at":1798880459.1563046}');
INSERT INTO "events" VALUES('4471d3dfccba',15,'{"type":"activity","key":"round/1/work/agent","text":"Scripted.","at":1798880459.1577675}');
INSERT INTO "events" VALUES('4471d3dfccba',16,'{"type":"step_done","key":"round/1/work/agent","result":{"text":"Scripted.\n"},"at":1798880459.1581752}');
INSERT INTO "events" VALUES('4471d3dfccba',17,'{"type":"step_done","key":"round/1/work","at":1798880459.1586616}');
INSERT INTO "events" VALUES('4471d3dfccba',18,'{"type":"step_started","key":"round/1/verify","kind":"check","at":1798880459.1586828}');
INSERT INTO "events" VALUES('4471d3dfccba',19,'{"type":"snapshot","tree":"6b5781d9683b79b36b5809c9dcceaf7c0e69e181","by":"run","round":1,"at":1798880459.165886}');
INSERT INTO "events" VALUES('4471d3dfccba',20,'{"type":"restored","key":"round/1/verify","paths":["check.sh"],"at":1798880459.1700969}');
INSERT INTO "events" VALUES('4471d3dfccba',21,'{"type":"snapshot","tree":"517316fe29f93e637bf5f7a37bc4be782969470c","by":"run","round":1,"at":1798880459.1796525}');
INSERT INTO "events" VALUES('4471d3dfccba',22,'{"type":"logged","key":"round/1/verify","file":"round-1-verify-4c4a0a25.log","at":1798880459.180059}');
INSERT INTO "events" VALUES('4471d3dfccba',23,'{"type":"step_done","key":"round/1/verify","result":{"passed":false,"exit_code":1,"score":null,"results":[{"passed":false,"exit_code":1,"reading":{"score":null,"ran":null,"skipped":0,"complete":true,"all_skips_seen":true,"summaries":0,"failed_tests":0,"digest":"1","fingerprint":"c24faba91d8f0391"},"log":"round-1-verify-4c4a0a25.log","objection":"","missing":null}],"before":"517316fe29f93e637bf5f7a37bc4be782969470c","after":"517316fe29f93e637bf5f7a37bc4be782969470c","rewritten":[],"objection":"","put_back":["check.sh"]},"at":1798880459.1858683}');
INSERT INTO "events" VALUES('4471d3dfccba',24,'{"type":"step_started","key":"round/1/decide","kind":"round","at":1798880459.186337}');
INSERT INTO "events" VALUES('4471d3dfccba',25,'{"type":"step_done","key":"round/1/decide","result":{"round":1,"passed":false,"exit_code":1,"score":null,"changed":["value"],"restored":["check.sh"],"streak":1,"stalled":0,"notes":["Protected files were changed, and restored before the check: check.sh."]},"at":1798880459.187916}');
INSERT INTO "events" VALUES('4471d3dfccba',26,'{"type":"step_started","key":"round/2/work","kind":"work","at":1798880459.1885133}');
INSERT INTO "events" VALUES('4471d3dfccba',27,'{"type":"step_started","key":"round/2/work/agent","kind":"agent","label":"agent","at":1798880459.1887276}');
INSERT INTO "events" VALUES('4471d3dfccba',28,'{"type":"step_started","key":"round/2/work/agent/prompt","kind":"prompt","at":1798880459.1888266}');
INSERT INTO "events" VALUES('4471d3dfccba',29,'{"type":"step_done","key":"round/2/work/agent/prompt","result":"Make the check pass.\n\nThis is round 2 of 4. When you finish, `sh check.sh` will run, and only exit 0 counts as done.\n\nFiles that define the check, such as existing tests and their configuration, are put back before it runs.\n\nRound 1 changed value, and failed.\n  Its report: Scripted.\n  Protected files were changed, and restored before the check: check.sh.\n\n`sh check.sh` exited with 1.\n1\nFull log: /TMP/loopctl-4471d3dfccba/round-1-verify-4c4a0a25.log","at":1798880459.1888604}');
INSERT INTO "events" VALUES('4471d3dfccba',30,'{"type":"logged","key":"round/2/work/agent","file":"round-2-work-agent-fb070df5.log","at":1798880459.1895325}');
INSERT INTO "events" VALUES('4471d3dfccba',31,'{"type":"logged","key":"round/2/work/agent","file":"round-2-work-agent-fb070df5.err.log","at":1798880459.1895363}');
INSERT INTO "events" VALUES('4471d3dfccba',32,'{"type":"activity","key":"round/2/work/agent","text":"Scripted.","at":1798880459.1913068}');
INSERT INTO "events" VALUES('4471d3dfccba',33,'{"type":"step_done","key":"round/2/work/agent","result":{"text":"Scripted.\n"},"at":1798880459.1917875}');
INSERT INTO "events" VALUES('4471d3dfccba',34,'{"type":"step_done","key":"round/2/work","at":1798880459.1921916}');
INSERT INTO "events" VALUES('4471d3dfccba',35,'{"type":"step_started","key":"round/2/verify","kind":"check","at":1798880459.1922488}');
INSERT INTO "events" VALUES('4471d3dfccba',36,'{"type":"snapshot","tree":"f3b7f7469bd71d0abb7cc5b26927f3ca96b62655","by":"run","round":2,"at":1798880459.198964}');
INSERT INTO "events" VALUES('4471d3dfccba',37,'{"type":"restored","key":"round/2/verify","paths":["check.sh"],"at":1798880459.2038736}');
INSERT INTO "events" VALUES('4471d3dfccba',38,'{"type":"snapshot","tree":"a525ffe4c761cd22d7ae85f655debb5cea17c3b2","by":"run","round":2,"at":1798880459.2128768}');
INSERT INTO "events" VALUES('4471d3dfccba',39,'{"type":"logged","key":"round/2/verify","file":"round-2-verify-fced215e.log","at":1798880459.2132428}');
INSERT INTO "events" VALUES('4471d3dfccba',40,'{"type":"step_done","key":"round/2/verify","result":{"passed":true,"exit_code":0,"score":null,"results":[{"passed":true,"exit_code":0,"reading":{"score":null,"ran":null,"skipped":0,"complete":true,"all_skips_seen":true,"summaries":0,"failed_tests":0,"digest":"2","fingerprint":"5b46fa131d900392"},"log":"round-2-verify-fced215e.log","objection":"","missing":null}],"before":"a525ffe4c761cd22d7ae85f655debb5cea17c3b2","after":"a525ffe4c761cd22d7ae85f655debb5cea17c3b2","rewritten":[],"objection":"","put_back":["check.sh"]},"at":1798880459.2186623}');
INSERT INTO "events" VALUES('4471d3dfccba',41,'{"type":"step_started","key":"round/2/decide","kind":"round","at":1798880459.2191644}');
INSERT INTO "events" VALUES('4471d3dfccba',42,'{"type":"step_done","key":"round/2/decide","result":{"round":2,"passed":true,"exit_code":0,"score":null,"changed":["value"],"restored":["check.sh"],"streak":0,"stalled":0,"notes":["Protected files were changed, and restored before the check: check.sh."]},"at":1798880459.2208672}');
INSERT INTO "events" VALUES('4471d3dfccba',43,'{"type":"run_stopped","status":"verified","result":"Scripted.\n","at":1798880459.2229846}');
INSERT INTO "events" VALUES('6a44b48ea0b3',1,'{"type":"run_created","definition":{"name":"ask","spec":{"name":"ask","title":"","goal":"","graph":"ask","steps":{},"inputs":{},"agents":[{"name":"agent","role":"","backend":"anthropic","model":"claude-sonnet-5-6","effort":null,"tools":null,"max_turns":50,"timeout":1800.0,"command":null}],"team":"lead","max_agents":4,"verify":[],"if_passing":"run","protect":["auto"],"max_rounds":4,"max_consecutive_failures":3,"max_stalled_rounds":3,"budget":{"usd":10.0,"time":14400.0,"tokens":null,"warn_tokens":null},"workspace":"here","setup":null,"sandbox":{"enabled":true,"write":[],"network":true,"pass_env":[]},"remember":false,"schedule":null,"notify":null},"prompts":{"system":"You work alone in a project''s directory, and nobody can answer questions. Find the cause before you change anything, and change no more than the task needs. Finish with a few lines on what you did and what is left.","round":"This is round {round} of {rounds}. When you finish, {checks} will run, and only exit 0 counts as done.","protected":"Files that define the check, such as existing tests and their configuration, are put back before it runs.","hand_over":"Your context filled up, so this is a fresh conversation. Your changes are still in place. Hand-over, oldest first:","lead":"You lead a team. Each member sees the text above and the task that you give it. Members:\n{members}","plan":"To hand out tasks, which run at the same time, reply with only this JSON, and you will get the reports: {\"tasks\": [{\"agent\": NAME, \"task\": TEXT}]}. If no help is needed, do the work yourself and reply in prose.","reports":"What your team has reported so far, with its changes in place:\n\n{reports}","last_word":"No more tasks can be handed out. Finish what you can, and give the team''s reply.","member":"Do only this part, which {lead} gave you:\n{task}","after":"{name} worked before you, and replied:\n{reply}","copy":"The current directory is your own copy of the project. Work only in it.","earlier":"Verified replies from before that one, newest first:\n{replies}","json":"Reply with only a JSON value that fits this schema:\n{schema}","repair":"Your last reply was not valid: {error}\nIt was:\n{reply}","decide":"Choose exactly one of these options: {options}. Give your confidence from 0 to 1, the evidence for your choice, and the questions that are still open."},"path":"/ROOT/work/ask.py","graph":"ask","entry":"/ROOT/work/ask.py","sources":{"ask.py":"from loopctl import graph\n\n\n@graph(id=\"ask\")\ndef ask(g):\n    draft = g.sh(\"draft\", \"echo drafted\").stdout\n    g.approve(\"ok\", plan=\"Publish\", expires=\"7d\")\n    return draft\n"},"uses_agents":false},"inputs":{},"directory":"/ROOT/work","limits":{"usd":10.0,"time":14400.0,"tokens":null,"warn_tokens":null},"flags":{},"at":1798880459.3850002}');
INSERT INTO "events" VALUES('6a44b48ea0b3',2,'{"type":"run_started","host":"HOST","pid":21364,"directory":"/ROOT/work","at":1798880459.3904655}');
INSERT INTO "events" VALUES('6a44b48ea0b3',3,'{"type":"snapshot","tree":"a525ffe4c761cd22d7ae85f655debb5cea17c3b2","by":"user","at":1798880459.3963597}');
INSERT INTO "events" VALUES('6a44b48ea0b3',4,'{"type":"step_started","key":"draft","kind":"shell","args":"75f0113ba5e9f620bd07","label":"echo drafted","at":1798880459.396505}');
INSERT INTO "events" VALUES('6a44b48ea0b3',5,'{"type":"logged","key":"draft","file":"draft-37c4049c.log","at":1798880459.3974266}');
INSERT INTO "events" VALUES('6a44b48ea0b3',6,'{"type":"logged","key":"draft","file":"draft-37c4049c.err.log","at":1798880459.3974338}');
INSERT INTO "events" VALUES('6a44b48ea0b3',7,'{"type":"step_done","key":"draft","result":{"stdout":"drafted\n","stderr":"","exit_code":0},"at":1798880459.4009635}');
INSERT INTO "events" VALUES('6a44b48ea0b3',8,'{"type":"step_started","key":"ok","kind":"approval","at":1798880459.4019878}');
INSERT INTO "events" VALUES('6a44b48ea0b3',9,'{"type":"step_waiting","key":"ok","reason":"approval","until":1799485259.4019809,"card":{"plan":"Publish","files":[],"binding":"ab5c8a38153da9948fa2"},"at":1798880459.4019938}');
INSERT INTO "events" VALUES('6a44b48ea0b3',10,'{"type":"run_stopped","status":"waiting","reason":"approval","message":"ok needs approval.","key":"ok","at":1798880459.4044998}');
CREATE TABLE migrations (name TEXT PRIMARY KEY);
INSERT INTO "migrations" VALUES('runs');
INSERT INTO "migrations" VALUES('schedules');
CREATE TABLE runs (
            id TEXT PRIMARY KEY,
            loop TEXT NOT NULL,
            version TEXT NOT NULL,
            directory TEXT NOT NULL,
            inputs TEXT NOT NULL,
            schedule TEXT,
            created DOUBLE PRECISION NOT NULL,
            status TEXT NOT NULL,
            reason TEXT,
            rounds INTEGER NOT NULL,
            tokens BIGINT NOT NULL,
            usd DOUBLE PRECISION NOT NULL,
            seconds DOUBLE PRECISION NOT NULL,
            stuck TEXT NOT NULL,
            wake_at DOUBLE PRECISION,
            owner TEXT
        );
INSERT INTO "runs" VALUES('4471d3dfccba','job','f3528e0178fa','/ROOT/work','44136fa355b3678a1146',NULL,1.7988804591286280155e+09,'verified',NULL,2,0,0.0,9.2769622802734375e-02,'
',NULL,'dd7268180be0');
INSERT INTO "runs" VALUES('6a44b48ea0b3','ask','1122ed640d62','/ROOT/work','44136fa355b3678a1146',NULL,1.79888045938500022889e+09,'waiting','approval',0,0,0.0,1.4034271240234375e-02,'
ok
',1.79948525940198087694e+09,'72888b8788b2');
CREATE TABLE schedulers (
            machine TEXT NOT NULL,
            kind TEXT NOT NULL,
            seen DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (machine, kind)
        );
CREATE TABLE schedules (
            name TEXT PRIMARY KEY,
            settings TEXT NOT NULL,
            known TEXT NOT NULL,
            machine TEXT,
            due DOUBLE PRECISION NOT NULL,
            paused INTEGER NOT NULL,
            started DOUBLE PRECISION NOT NULL
        );
INSERT INTO "schedules" VALUES('job','{"name":"job","loop":"/ROOT/job.yaml","directory":"/ROOT/work","cron":"0 9 * * *","timezone":"UTC","overlap":"skip","late":3600.0,"inputs":{},"flags":{},"repo":null,"ref":null,"queue":null,"push":false,"known":{"loop":"","path":null,"notify":null,"takes_directory":false},"machine":null,"due":0.0,"paused":false}','{"loop":"job","path":"/ROOT/job.yaml","notify":null,"takes_directory":true}','',1798966800.0,0,0.0);
CREATE TABLE slots (
            schedule TEXT NOT NULL,
            slot DOUBLE PRECISION NOT NULL,
            outcome TEXT NOT NULL,
            why TEXT NOT NULL,
            until DOUBLE PRECISION,
            run TEXT,
            report TEXT,
            report_at DOUBLE PRECISION,
            report_error TEXT,
            PRIMARY KEY (schedule, slot)
        ) WITHOUT ROWID;
CREATE INDEX runs_by_time ON runs (created);
CREATE INDEX runs_by_loop ON runs (loop, created);
CREATE INDEX runs_by_directory ON runs (directory, created);
CREATE INDEX runs_by_status ON runs (status, created);
CREATE INDEX schedules_by_due ON schedules (paused, due);
CREATE INDEX slots_waiting ON slots (outcome) WHERE outcome = 'waiting';
CREATE INDEX slots_to_report ON slots (report_at) WHERE report_at IS NOT NULL;
COMMIT;
PRAGMA user_version = 2;
PRAGMA journal_mode = WAL;
