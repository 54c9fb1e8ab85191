CREATE TABLE public.cloudmail_contents (
    queue text NOT NULL,
    id text NOT NULL,
    expires_at double precision NOT NULL,
    size bigint NOT NULL,
    payload bytea NOT NULL
);
CREATE TABLE public.cloudmail_documents (
    key text NOT NULL COLLATE pg_catalog."C",
    version text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.cloudmail_lookup (
    term bigint NOT NULL,
    created_at double precision NOT NULL,
    id text NOT NULL
);
CREATE TABLE public.cloudmail_migrations (
    number integer NOT NULL,
    name text NOT NULL
);
CREATE TABLE public.cloudmail_outbox (
    queue text NOT NULL,
    id text NOT NULL,
    format integer NOT NULL,
    state text NOT NULL,
    priority text NOT NULL,
    visible_at double precision,
    lease text,
    created_at double precision NOT NULL,
    send_at double precision,
    expires_at double precision,
    finished_at double precision,
    outcomes text NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    last_error text,
    provider_id text,
    crashes integer DEFAULT 0 NOT NULL,
    alone integer DEFAULT 0 NOT NULL,
    rebuffed_at double precision,
    doubtful boolean DEFAULT false NOT NULL,
    message_id text,
    subject text NOT NULL,
    recipients text NOT NULL,
    tags text NOT NULL,
    size bigint NOT NULL,
    payload bytea,
    refusals text,
    relay text,
    retried_at double precision,
    sender text,
    template text,
    is_indexed boolean
);
CREATE TABLE public.cloudmail_payloads (
    queue text NOT NULL,
    id text NOT NULL,
    payload bytea NOT NULL
);
CREATE TABLE public.cloudmail_schema (
    version integer NOT NULL
);
INSERT INTO public.cloudmail_contents VALUES ('golden', '44444444444444444444444444444444', 7258118400, 787, '\x1f8b0800000000000403a5523b6f1341103e427887f07ebf9c1474b9739c33b623631109890ea8109dd9db1bdf5d7cb7bbbaddb342e9828222057649633b679cd88583a000a44848b62b7e810bf82daced485c8c1045a6d999d9d9d9f9bef914656cbd376d0f384716e41d7398c9eaff317539b5924ca553713df9083690c75c5031f5722d1e18eb80c5c717685087189581497af55211b57dc00e7380085eed2242a2cfba06350ec45042d13814c8e2e530e0e037f4c4070ec4047f97db9445ab264866e67e29f34d2ee44cd54300f9b136fcb9f04ab6fcf260592f20534f0336d349236d260a894cba9059690a1f612877c60743be44b6138f2f59d43581748194c0a50cf293613f193420187874de7d1c95bf807c1eecb9c1a04983fe66b1b72749c436351b82beab4c13b7b5464803637931c5606dcb18a7a788ac6dfbc0dcd7f951af5d1bdc03fcd5febdbc50c086683feebf2f06ebe0811adac27387f7b32cf72717cb3a9e15e33e7eb8881d73d5a5165dcc6535966bd980e4be78b9f572e9992fbd7aaa131029148e7dc780afb6108caf6a5a44479a0ba8041d2404c2b637d24ca5daee7deb6f82509959e822c65c0723e150a2c9f87b757bf49dca88b5e37852c49af4c2516aa20925a61c99393a7becf88993a74e9f993b3b7feefc858b972e5fb97aedfa8d9bb76edfb97b6fbf6ef6edf3a74f7e030330498513030000');
INSERT INTO public.cloudmail_documents VALUES ('relay:golden:0123456789abcdef', '1f4cb84341a09a0f', '{"first_tries":{"11111111111111111111111111111111":1735787045.0,"22222222222222222222222222222222":1735787045.0,"33333333333333333333333333333333":1735787045.0,"44444444444444444444444444444444":1735787045.0,"55555555555555555555555555555555":1735787045.0},"since":1735787045.0,"reason":"550 Žádný takový","refused_at":1735787045.0,"accepted_at":1735787043.0,"cleared_at":1735787044.0,"probed_at":1735787046.0}');
INSERT INTO public.cloudmail_documents VALUES ('rule:93a22b496883a54b', 'c391aa86da857e09', '{"at":1735787044.0,"terms":["09015f03c36d658f58bab527bb456d05","6ac6788ec3d015db0d4003f8d3eef7c2"],"queue":"golden"}');
INSERT INTO public.cloudmail_documents VALUES ('rule:476694412fe0d2a4', '68d95263a7d986b7', '{"at":1735787043.0,"terms":["00000000000000000000000000000000"]}');
INSERT INTO public.cloudmail_documents VALUES ('controls', '868286443bb1c863', '{"pauses":{"golden":{"low":1735787045.0}},"revision":"6aa879c82b3dbfbd"}');
INSERT INTO public.cloudmail_documents VALUES ('worker:golden:0123456789abcdef', '2f84860e4c86614c', '{"host":"host","pid":7,"version":"0.1.0","started_at":1735787044.0,"seen_at":1735787045.0,"relays":[{"name":"resend://","paused":"550 Žádný takový"}]}');
INSERT INTO public.cloudmail_documents VALUES ('counts:golden:2025-01-02', '532327ae38fc065a', '{"hours":{"1735786800.0":{"sent":1}},"last_writes":["0123456789abcdef.0"]}');
INSERT INTO public.cloudmail_documents VALUES ('limits:333bfa5244055d94', 'fabde358027f3507', '{"relay":"resend://","quota":100,"window":86400,"last_call_at":1735787045.0,"recipients":{"1735873445":3},"last_writes":["ab"]}');
INSERT INTO public.cloudmail_lookup VALUES (-1186825574989746312, 1735787045, '11111111111111111111111111111111');
INSERT INTO public.cloudmail_lookup VALUES (-1186825574989746312, 1735787045, '22222222222222222222222222222222');
INSERT INTO public.cloudmail_lookup VALUES (-1186825574989746312, 1735787045, '33333333333333333333333333333333');
INSERT INTO public.cloudmail_lookup VALUES (-4752289927268210698, 1735787045, '33333333333333333333333333333333');
INSERT INTO public.cloudmail_lookup VALUES (-734887963356232877, 1735787045, '33333333333333333333333333333333');
INSERT INTO public.cloudmail_lookup VALUES (-4041451486178460333, 1735787045, '33333333333333333333333333333333');
INSERT INTO public.cloudmail_lookup VALUES (-1186825574989746312, 1735787045, '44444444444444444444444444444444');
INSERT INTO public.cloudmail_lookup VALUES (-4752289927268210698, 1735787045, '44444444444444444444444444444444');
INSERT INTO public.cloudmail_lookup VALUES (-734887963356232877, 1735787045, '44444444444444444444444444444444');
INSERT INTO public.cloudmail_lookup VALUES (-4041451486178460333, 1735787045, '44444444444444444444444444444444');
INSERT INTO public.cloudmail_migrations VALUES (1, 'documents');
INSERT INTO public.cloudmail_migrations VALUES (2, 'refusals');
INSERT INTO public.cloudmail_migrations VALUES (3, 'record details');
INSERT INTO public.cloudmail_migrations VALUES (4, 'lookup');
INSERT INTO public.cloudmail_migrations VALUES (5, 'contents');
INSERT INTO public.cloudmail_outbox VALUES ('golden', '11111111111111111111111111111111', 1, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<11111111111111111111111111111111.1735787045@example.com>', '', '["ann@example.com"]', '{}', 493, '\x1f8b0800000000000403636000839e9655b9a9c5c589e9a9f19929372d6d0c09003d43736353730b7303135387d48ac4dc829c54bde4fc5cbb5545a9c9990599a97925c513d727e6e5214b2e2b4ecd4b492dda509c915f802cbea22415a83fb124753950736a664109c4498c81f718d8971697000d9f4c818b4e3bdebcab98003472479a499a81a1b1699a5962aa91998569b25992a591a19941dad292a2c4e4d4c6d560aa20b108e8f8950606bae9f93929a97950474fc270f5824525f91327a1fb710186679627e7e795a456941c296b5d9458725c92c1c8c0c854d7c050d7c048c1c0d8cac0c4cac054dbc0c0cac060714a69ea712e4688bc1150c9e2e2d2dc6b4c967a96068b32538eab301b40812e884623a052e64b8a528b4b26339eb67f0009c5032b7212f3d24b8111bb28b91800d3c9670eed010000', '[1735787045.0,1735787055.0,2,1]', NULL, NULL, NULL, NULL, true);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '22222222222222222222222222222222', 1, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<22222222222222222222222222222222.1735787045@example.com>', 'As is', '["ann@example.com"]', '{}', 404, NULL, NULL, NULL, NULL, NULL, NULL, true);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '33333333333333333333333333333333', 1, 'failed', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'srp', 1, '550 Žádný takový', 'Q2', 4, 1, 1735787045, true, '<33333333333333333333333333333333.1735787045@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 787, '\x1f8b0800000000000403a5523b6f1341103621bc4378bf5f26055dee4c6cc74e642c2221d10115a2337b7b738f786f7775bb6785d20505450aec92c676ce38b10b0741014891906c57fc0217f05b58db91b818210aa6d999d9d9d9f9bef962b1b1f55eb73d1002d95070cde14a2ef90fd3ee6792e94c369348a51fc206f238010d332fdf1281b10e587e788e067588331598b4572f1551db07ec7217a814d52ea234faac6b30e3400c25148d43896c510e03017e23b5f45e0035c1df150ee3d1aa099299b99fb1f9a6906aa6ea7f00f9be36fc71f7a56af979c5ca2e2d278d94655a1865717a396d226c60ab297d84a1dc191f1cf90ad94e22b168336202ed022d01611c0a93613f1a2ca0184474de7d1c953f807c1aec9160d064417fb3d8db53246287990dc9de56a689db5aa3b481b1ba9862b0b6658cd35344d6b67de0e45561d46bd7017280bfdadf97174ad890ed47fd77c5601d3cd042477a64782fc7f3bf73f19cebd971e1e3070bd8355709b3d9423ea7f37ccb01a4f625caad178b4f7de5d5339d802aa108ecbb067c71a4e46255d7233ad209a012749094083bde4833956abbf7b5bf0952e3a6d5459c131723e932aaabf85b757bf49dc6a9bde37a4ac4baf2c2516aa289583c7668e6f0ec91a3c78e9f38796aeef4fc99b3e7ce5fb878e9f295abd7aedfb879ebf69dfdbad937cf9e3cfe056947d7fa13030000', NULL, NULL, NULL, 'shop@example.com', NULL, true);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '44444444444444444444444444444444', 1, 'sent', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'ssr', 1, '550 Žádný takový', 'Q1', 0, 0, NULL, false, '<44444444444444444444444444444444.1735787045@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 787, NULL, NULL, 'resend://', NULL, 'shop@example.com', NULL, true);
INSERT INTO public.cloudmail_payloads VALUES ('golden', '22222222222222222222222222222222', '\x1f8b080000000000040363600083ce9655b9a9c5c589e9a9f19929372d6d8c08003d43736353730b7303135387d48ac4dc829c54bde4fc5cbbe5c5a54959a9c9254b1d8b15328b5715a526671664a6e695144f5c9f989787ac7459716a5e4a6ad186e28cfc026471887b18d6dd6360595a5c0234793205ce39ed78f3ae6202d0c81d46c966c68686c646c9294056b2a1615a9289a5914962e2d292a2c4e4d4c6d560aa20b108e8d6950606bae9f93929a979eb53f3ca5273f20b52e37138767966717c6e666eea61a8ab5ddd8af273ad14d0fdc4cb15926fa5801600bc5cc190b0b2520007162f172f977362da4b5e2e00a1bf815d94010000');
INSERT INTO public.cloudmail_schema VALUES (1);
ALTER TABLE ONLY public.cloudmail_contents
    ADD CONSTRAINT cloudmail_contents_pkey PRIMARY KEY (queue, id);
ALTER TABLE ONLY public.cloudmail_documents
    ADD CONSTRAINT cloudmail_documents_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.cloudmail_lookup
    ADD CONSTRAINT cloudmail_lookup_pkey PRIMARY KEY (term, created_at, id);
ALTER TABLE ONLY public.cloudmail_migrations
    ADD CONSTRAINT cloudmail_migrations_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.cloudmail_outbox
    ADD CONSTRAINT cloudmail_outbox_pkey PRIMARY KEY (queue, id);
ALTER TABLE ONLY public.cloudmail_payloads
    ADD CONSTRAINT cloudmail_payloads_pkey PRIMARY KEY (queue, id);
ALTER TABLE ONLY public.cloudmail_schema
    ADD CONSTRAINT cloudmail_schema_pkey PRIMARY KEY (version);
CREATE INDEX cloudmail_contents_expiry ON public.cloudmail_contents USING btree (queue, expires_at);
CREATE INDEX cloudmail_outbox_created ON public.cloudmail_outbox USING btree (queue, created_at, id);
CREATE INDEX cloudmail_outbox_due ON public.cloudmail_outbox USING btree (queue, priority, visible_at) WHERE (visible_at IS NOT NULL);
CREATE INDEX cloudmail_outbox_finished ON public.cloudmail_outbox USING btree (queue, state, finished_at) WHERE (finished_at IS NOT NULL);
CREATE INDEX cloudmail_outbox_unindexed ON public.cloudmail_outbox USING btree (queue, created_at, id) WHERE (is_indexed IS NULL);
