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
INSERT INTO public.cloudmail_contents VALUES ('golden', '44444444444444444444444444444444', 7258118400, 787, '\x1f8b0800000000000403a552bb6e1341145d427887f07ebf4c0abaec3a611d2791b1888444075488ceccce5eef6e3c3b33da99b542e9828222057649633b6b9cd88583a000a44848b62bbec0057c0b633b121b2344c13473cf9d993bf79c7b346db4baaf5b3e08811cc879f6602563fe63e90be9fba9f4723a69a61ec206f239011d333fdb14a1b50e587e788efa354830056cdaad150ba81500f6b807548a4a07511a7fd6b19875004311c5712491234a512820a89b8bef05501b825de1321ebf35663235f3539b6d08a97aaafc0791ef6b831f775faa929fb1692ea497f3d62298e6ca521e6cd3546029d59001c2506a8f368e02c56c27999c7718b18176801681300eb971b31f2d16520c22deef3e8ff21f443ef5f748d86fb0b0b759e8ee2911b1cbecba646fcb93c26dad515ac7581d4c2858ddb246e90921abdb0170f22a37acb5eb0239a05ff5efc38b246cc8d6a3debb42b80e3ee8912b7d32b897e1d9dfb944c6f39d8408f08339ecd9ab84396c2e9b3178b6e90252f312a5e68bf9a7818a6ae976489551040e3c0bbeb85272b16a18311f19045011da484a845d7fe89972a5d5fddadb04a9733bdf419c130f23e9316a28fcadb23dfc4ee7d4d9f17c65624345d13035f68496d00e4d1d9e3e72f4d8f113274fcd9c9e3d73f6dcf90b172f5dbe72f5daf51b376fddbeb37f6ffacdb3278f7f0100e837ea13030000');
INSERT INTO public.cloudmail_documents VALUES ('relay:golden:0123456789abcdef', '447f6a328e5d7ba7', '{"first_tries":{"11111111111111111111111111111111":1735787045.0,"22222222222222222222222222222222":1735787045.0,"33333333333333333333333333333333":1735787045.0,"44444444444444444444444444444444":1735787045.0,"55555555555555555555555555555555":1735787045.0},"since":1735787045.0,"reason":"550 Žádný takový","refused_at":1735787045.0,"accepted_at":1735787043.0,"cleared_at":1735787044.0,"probed_at":1735787046.0}');
INSERT INTO public.cloudmail_documents VALUES ('rule:84106273ee48acb4', 'bab0e95d71ee3f18', '{"at":1735787044.0,"terms":["09015f03c36d658f58bab527bb456d05","6ac6788ec3d015db0d4003f8d3eef7c2"],"queue":"golden"}');
INSERT INTO public.cloudmail_documents VALUES ('rule:efdfdfe7a31c2546', 'ca07f5ca4a1c11ce', '{"at":1735787043.0,"terms":["00000000000000000000000000000000"]}');
INSERT INTO public.cloudmail_documents VALUES ('controls', '32253b73318f7a12', '{"pauses":{"golden":{"low":1735787045.0}},"revision":"8a8cdaf7e4415d71"}');
INSERT INTO public.cloudmail_documents VALUES ('worker:golden:0123456789abcdef', '40840c64657a1335', '{"host":"host","pid":7,"version":"0.1.0","started_at":1735787044.0,"seen_at":1735787045.0,"relays":[{"name":"resend://","paused":"550 Žádný takový"}]}');
INSERT INTO public.cloudmail_documents VALUES ('counts:golden:2025-01-02', '33dcb6121a92bdef', '{"hours":{"1735786800.0":{"sent":1}},"last_writes":["0123456789abcdef.0"]}');
INSERT INTO public.cloudmail_documents VALUES ('limits:333bfa5244055d94', 'bd83d3816eae571e', '{"relay":"resend://","quota":100,"window":86400,"last_call_at":1735787045.0,"recipients":{"1735873445":3},"last_writes":["ab"]}');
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
INSERT INTO public.cloudmail_outbox VALUES ('golden', '11111111111111111111111111111111', 1, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<11111111111111111111111111111111.1735787045@example.com>', '', '["ann@example.com"]', '{}', 493, '\x1f8b0800000000000403636000839e9655b9a9c5c589e9a9f19929372d6d0c09003d43736353730b7303135387d48ac4dc829c54bde4fc5cbb5545a9c9990599a97925c513d727e6e5214b2e2b4ecd4b492dda509c915f802cbea22415a83fb124753950736a664109c4498c81f718d8971697000d9f4c818b4e3bdebcab9800347247a2a551526a9291a985818589656a4a62a2a9a189a58941f2d292a2c4e4d4c6d560aa20b108e8f8950606bae9f93929a97950474fc270f5824525f91327a1fb710186679627e7e795a456941c296b5d9458725c92c1c8c0c854d7c050d7c048c1c0d8cac0c4cac054dbc0c0cac060714a69ea712e4688bc1150c9e2e2d2dc6b4c967a96068b32538eab301b40812e884623a052e64b8a528b4b26339eb67f0009c5032b7212f3d24b8111bb28b918006de4de29ed010000', '[1735787045.0,1735787055.0,2,1]', NULL, NULL, NULL, NULL, true);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '22222222222222222222222222222222', 1, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<22222222222222222222222222222222.1735787045@example.com>', 'As is', '["ann@example.com"]', '{}', 404, NULL, NULL, NULL, NULL, NULL, NULL, true);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '33333333333333333333333333333333', 1, 'failed', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'srp', 1, '550 Žádný takový', 'Q2', 4, 1, 1735787045, true, '<33333333333333333333333333333333.1735787045@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 787, '\x1f8b0800000000000403a5523b6f1341103e42c23384f7fb6552d0e5ee70ce318e8c4524243aa04274cededee4eee2bbddd5ed9e154a17141429b04b1adb39e3c42e1c440a408a8464bbe217b880dfc2da8ec4c5085130cdcecccececef7cda72823ebbe69f9c039b221ef5a834c76f11fa63e482fa6d20fd3ba917a0c1bc8671ea898fab9260fcd75c0e2e34bd4af4182cac022dd5ab1805a016097b94004af741021f1671d939a876228a2781c0964f352147208ea46f203076241b0cb1dcae255632453b33f95b9061772a6ca7f00f9be32f8716f55b6fc6c8191d133c9b51440c65cb20c63c9d4d3c9246a88006128b54707438144b6a3eb0b36f52c201d2045f02883fc78d84f260d09061e9ff70047f90f207bfd7d2fec3768d8db2c74f72589d8a1565dd077e549e2b65608a9632c2f2618ac6e99a3f40491d5ed0098f73a3fecb5eb807788bfeadf971709d810ad27bdf785701d7c502347f8dee07e96e57ee71259d7b7133cc08fe6b16b2d7bd4a6f3b9acc6724d0790dc172f355f2d3c0fa4574bb7432285c271e09af0c51182f1654d8be948f30015a18d8440d8f1879a29575addafbd4d102ab3d63a8831cfc548b8946832fe56d91e7ea73262efb8be14b126bd68981a6b42492847a68e4ecf1c3b7ee2e4a9d3b367e6ce9e3b7fe1e2a5cb57ae5ebb7ee3e6addb77ee1ed44dbf7df1ece92f47991b5113030000', NULL, NULL, NULL, 'shop@example.com', NULL, true);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '44444444444444444444444444444444', 1, 'sent', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'ssr', 1, '550 Žádný takový', 'Q1', 0, 0, NULL, false, '<44444444444444444444444444444444.1735787045@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 787, NULL, NULL, 'resend://', NULL, 'shop@example.com', NULL, true);
INSERT INTO public.cloudmail_payloads VALUES ('golden', '22222222222222222222222222222222', '\x1f8b080000000000040363600083ce9655b9a9c5c589e9a9f19929372d6d8c08003d43736353730b7303135387d48ac4dc829c54bde4fc5cbbe5c5a54959a9c9254b1d8b15328b5715a526671664a6e695144f5c9f989787ac7459716a5e4a6ad186e28cfc026471887b18d6dd6360595a5c0234793205ce39ed78f3ae6202d0c81d2629c6a6a6a6e69666c9a9168949694996c669c629a696164b4b8a1293531b5783a982c422a05b571a18e8a6e7e7a4a4e6ad4fcd2b4bcdc92f488dc7e1d8e599c5f1b999b9a987a1ae76752bcacfb55240f7132f5748be95025a00f0720543c2ca4a011c58bc5cbc5cce89692f79b90045f01c5394010000');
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
