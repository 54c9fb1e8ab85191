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
INSERT INTO public.cloudmail_contents VALUES ('golden', '44444444444444444444444444444444', 7258118400, 799, '\x1f8b0800000000000403a5523b6f1341103621bc214078bf4d0abaf82e6747c691314442a2032a4467f6f6e61ef1deeeea76cf0aa50b0a8a14d8258ded9c7162170e8202902221d92e10bfc005fc16d676241c2344c1343b333b3b3bdf375f2c36b26faf5a3e08811cc87bd6e07e36f50f4b80ad1b49db482e41ea6ed2ced80f601df99c4002333fd714a1b90658be7f86fa3588331558b45b2b16502b00ec710fa814950ea274f259c764e6be188a68328e247244290a0504f594f14e00b520d8112ee39355633c33f33f63730d21d54c95ff86f37d75f0e3f60bd5f893652497d3ba6e27757d594fa70c3d63d94b193dd59001c2506a8f0e8e02856f5bd7171d462ca01da045208c437e3cf20793851483989c7a0f4df90f381ffbbb24ec3758d8db2874771595d865565db237e569fa365729ad63ac2ea678ac6e9aa3f4149dd5ad003879991ff6da7181ec63b1faf7154612d665eb61ef6d215c031f12912b7d32b893e5b9dfb978d6f39db808f0bd05ec592b84396c2197d578aee902525b13a5e6f3c52781f26ae97648955c040e3c133ebb5272b1a269136ad208a022b4919408bbfe5039e54aabfba5b70132c12dbb8338271e46d2635453f1d7cad6f0bb04a7ceb6e72b416bca8b86a9b13262f1d8819983b3870e1f397aecf88993a7e64e9f393b7feefc858b972e5fb97aedfa8d9bb7f6ea665f3f7dfce8170585595e1f030000');
INSERT INTO public.cloudmail_documents VALUES ('relay:golden:0123456789abcdef', 'f1bdca6ec4f02656', '{"first_tries":{"11111111111111111111111111111111":1735787045.0,"22222222222222222222222222222222":1735787045.0,"33333333333333333333333333333333":1735787045.0,"44444444444444444444444444444444":1735787045.0,"55555555555555555555555555555555":1735787045.0},"since":1735787045.0,"reason":"550 Žádný takový","refused_at":1735787045.0,"accepted_at":1735787043.0,"cleared_at":1735787044.0,"probed_at":1735787046.0}');
INSERT INTO public.cloudmail_documents VALUES ('rule:2aaebb992dd430fa', '2eb0a271340b67c3', '{"at":1735787044.0,"terms":["09015f03c36d658f58bab527bb456d05","6ac6788ec3d015db0d4003f8d3eef7c2"],"queue":"golden"}');
INSERT INTO public.cloudmail_documents VALUES ('rule:24f6af1cc16d1860', 'e2e2922fbc4564c9', '{"at":1735787043.0,"terms":["00000000000000000000000000000000"]}');
INSERT INTO public.cloudmail_documents VALUES ('worker:golden:0123456789abcdef', '556b4dd564f2ab53', '{"host":"host","pid":7,"version":"0.1.0","started_at":1735787044.0,"seen_at":1735787045.0,"relays":[{"name":"resend://","paused":"550 Žádný takový"}]}');
INSERT INTO public.cloudmail_documents VALUES ('counts:golden:2025-01-02', '61b8accdc4cc74fa', '{"hours":{"1735786800.0":{"sent":1}},"last_writes":["0123456789abcdef.0"]}');
INSERT INTO public.cloudmail_documents VALUES ('limits:333bfa5244055d94', '1baf656de2e42440', '{"relay":"resend://","quota":100,"window":86400,"last_call_at":1735787045.0,"recipients":{"1735873445":3},"last_writes":["ab"]}');
INSERT INTO public.cloudmail_documents VALUES ('controls', '4c2c72a13dfbb87b', '{"pauses":{"golden":{"low":1735787045.0}},"revision":"58827f3c9360c363","suppressions":{"d5":"19d5df08"}}');
INSERT INTO public.cloudmail_documents VALUES ('event-counts:golden:1', '02f15f9c32910108', '{"bounced":1}');
INSERT INTO public.cloudmail_documents VALUES ('event:golden:001735787045:44444444444444444444444444444444:23f029698f950b7b', '9a44ab82a883cdda', '{"kind":"bounced","term":"d5f55bf82456a74f63f7bfd6c3ae245b","at":1735787105.0,"detail":"550 5.1.1 No such user"}');
INSERT INTO public.cloudmail_documents VALUES ('suppressed:d5', '57dad59a11232240', '{"d5f55bf82456a74f63f7bfd6c3ae245b":["bob@example.com",{"bounced":1735787045}]}');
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
INSERT INTO public.cloudmail_outbox VALUES ('golden', '11111111111111111111111111111111', 1, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<11111111111111111111111111111111.8b905e5d3b582936@example.com>', '', '["ann@example.com"]', '{}', 505, '\x1f8b0800000000000403a551b14ec3400c4d6140e20fd8406243a99c4bd22415a2f0158c70bdb8215272897257d415093ea0e90f5429a5a50c3032322075e88ed401c4a770341daa7660e00db6e4675befd99ab6407e3b8951081ae045e8cf1bc7c61fa8ba4d0f6cb47db369bbc4336ba7d8a1711a619525f1c9244316a6217229bacf94f355f24120f7317b115749ba5a1f4b54f354e2480d6398ca5258e5fc4bdb190aa996f7fead6b7636ff3cb8548b5f293388dbf298490ccb202ddb755ca7e6803594196578f3b44829cd948547003d48221ff9527abea1bd5fc8a49baf3bed6f581ab1844becc8f7ebbb82cae99e4680d83a183a907d30eb60d5c13e02a8030cfc364e772b254f54cb40b4e38f2dafea4111fad3c36d5842ffcd6b614939f7190ad9abcc1adfe52ddfc611e5415b3db960e2079636ffb6f9010000', '[1735787045.0,1735787055.0,2,1]', NULL, NULL, NULL, NULL, true);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '22222222222222222222222222222222', 1, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<22222222222222222222222222222222.e6ef7511be80f58a@example.com>', 'As is', '["ann@example.com"]', '{}', 416, NULL, NULL, NULL, NULL, NULL, NULL, true);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '33333333333333333333333333333333', 1, 'failed', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'srp', 1, '550 Žádný takový', 'Q2', 4, 1, 1735787045, true, '<33333333333333333333333333333333.a0fc193c5f95fdf5@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 799, '\x1f8b0800000000000403a5523b6f1341103e42784380f07e9b1474f15df0031c194324243aa04274666f77ee11dfedae6ef7ac50baa0a048815dd2d88e8d13bb701014801409c97681f8052ee0b7b0b623713142144cb333b3b3b3f37df369dad8bebd6afb2004b221ef92e1fd6ce21f164786859732099cb232298b58a907b0867cee411c333fd712a1b90a58be7f86063588311510daab150ba81d0076b90b548a4a17511a7dd63599b92786228ac60d896c516a8402827af2f63b019440b02d1cc6a355133c33f33fb5b9a6906aa6ca7fc3f9be32fc71f3856afc09302432c448260d62c19295bc4bd2e9144aa3a60c108652677c7014287c5b86b168338f00ed022d82c738e427237f3059483188e8d4bb68ca7fc0f938d8f1c2419385fdf5426f4751891d46ea92bd294fd3b7b142691d637531c56375c31ca7a7e8ac6e06c0bd97f951af6d07bc3d2c56ffbec2868435d97ed87f5b0857c18778c391be37bc95e5b9dfb958d6f5ed9808f0bd05ec92658fd96c2197d579aee500525b13a5d6f3c52781f26a773a2155721138704df8ec48c9c5b2ae47d4a47b808ad0415222ecf823e5942bedde97fe3ac83827561771eeb9184997515dc55f2b9ba3efe29cda5baeaf04ad2baf314a4d94a1c5b47d33fb670f1c3c74f8c8d163c74fcc9d3c757afeccd973e72f5cbc74f9cad56bd76fecd6cdbe7efaf8d12f8acc03061f030000', NULL, NULL, NULL, 'shop@example.com', NULL, true);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '44444444444444444444444444444444', 1, 'sent', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'ssr', 1, '550 Žádný takový', 'Q1', 0, 0, NULL, false, '<44444444444444444444444444444444.ef023f231e483f9f@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 799, NULL, NULL, 'resend://', NULL, 'shop@example.com', NULL, true);
INSERT INTO public.cloudmail_payloads VALUES ('golden', '22222222222222222222222222222222', '\x1f8b080000000000040363600083fe9655b9a9c5c589e9a9f1992937ed6d8c0800bd54b3d434735343c3a4540b8334538b4487d48ac4dc829c54bde4fc5cbbe5c5a54959a9c9254b1d8b15328b5715a526671664a6e695144f5c9f989787ac7459716a5e4a6ad186e28cfc02647188ab18b6dc6360595a5c02347932c58e3aed78f3ae6202d0e01d49a966c6460689c9262926c9c92986968616262989c606264b4b8a1293531b5783a982c422a08b571a18e8a6e7e7a4a4e6ad4fcd2b4bcdc92f488dc7e1e4e599c5f1b999b9a987a16e77752bcacfb55240f7192f5748be95025a30f072054342cc4a011c64bc5cbc5cce89692f79b9009a06daeda0010000');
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
