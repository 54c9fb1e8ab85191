CREATE TABLE public.cloudmail_documents (
    key text NOT NULL COLLATE pg_catalog."C",
    version text NOT NULL,
    value text NOT NULL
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
    refusals text
);
CREATE TABLE public.cloudmail_payloads (
    queue text NOT NULL,
    id text NOT NULL,
    payload bytea NOT NULL
);
CREATE TABLE public.cloudmail_schema (
    version integer NOT NULL
);
INSERT INTO public.cloudmail_documents VALUES ('relay:golden:0123456789abcdef', '2935972a513739bb', '{"first_tries":{"11111111111111111111111111111111":1735787045.0,"22222222222222222222222222222222":1735787045.0,"33333333333333333333333333333333":1735787045.0,"44444444444444444444444444444444":1735787045.0,"55555555555555555555555555555555":1735787045.0},"since":1735787045.0,"reason":"550 Žádný takový","refused_at":1735787045.0,"accepted_at":1735787043.0,"cleared_at":1735787044.0,"probed_at":1735787046.0}');
INSERT INTO public.cloudmail_migrations VALUES (1, 'documents');
INSERT INTO public.cloudmail_migrations VALUES (2, 'refusals');
INSERT INTO public.cloudmail_outbox VALUES ('golden', '11111111111111111111111111111111', 1, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<11111111111111111111111111111111.1735787045@example.com>', '', '["ann@example.com"]', '{}', 452, '\x1f8b0800000000000403a5513b4ec34010b5a140e2067420d1215be38d8d630bf139022780d5eec858b2d796778dd282c401925c20720809a180929202c9457aa414208ec212a788d250f08a99e2cdcc7b3363180bb0db698a52d2082f623e0f8e9c3f603b7ecbf3db3eb8de2976689a2768b32c3d9e16c8e23c46a164f7990ab14a364ae6f997b135924af7f4ff21343b9b7fee5dea91afd4271c28e32e329f223a6d8f02103c1ca98232bc795aa49c16dad3238015650947f12051702c7a2ff22acb574d0e2a95757bebd60713857a47aa70ac17c43857639609851df57e7d575155ef18048867816301d98556086e08de01400830e425d6db66c3135d329465fab111d8015431aff7376109eb37af8525e5df172855df9c9d7c37577c9b245444a5fe57c5e40f46b3e5a9c4010000', '[1735787045.0,1735787055.0,2,1]');
INSERT INTO public.cloudmail_outbox VALUES ('golden', '22222222222222222222222222222222', 1, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<22222222222222222222222222222222.1735787045@example.com>', 'As is', '["ann@example.com"]', '{}', 380, NULL, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '44444444444444444444444444444444', 1, 'sent', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'ssr', 1, '550 Žádný takový', 'Q1', 0, 0, NULL, false, '<44444444444444444444444444444444.1735787045@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 763, NULL, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '33333333333333333333333333333333', 1, 'failed', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'srp', 1, '550 Žádný takový', 'Q2', 4, 1, 1735787045, true, '<33333333333333333333333333333333.1735787045@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 763, '\x1f8b0800000000000403a552396f1341145e42b843b8efcba4a0cbeefa08b623631109890ea8109d999d7dd9dd787666b4336b85d2120d450aec92c676d638b10b0741014891906c57fc0217f05b18db4838961005af99f7bd37ef986f3e4d1b5be775db0721900305cf1e6673c97f981e4f2757d299b4995a79089bc8e70474ccfc7c4b84d60660f9e1391ad421c614b069af5e2aa27600d8e31e5029aa5d44e97459d762d6010c25348d23891c518e4201412395986c3cb7f0535b6c0aa96657ff63e1ef6bc31f775faa969f53a6998d27ac54d24a226b3d01b69db91fcf66cca60c108672677c7014a817ec9ae6b2c3880db40bb40484712808a036041f2d16520c627afbf79354654fb88c4f273e0df6493868b2b0bf55eced2bb2b0cbec86646f2bb3046daf51dac058256698aa6d5be3f00c61b59d0038795518f5da73811c185bfbfb2745123665fb51ff5d31dc001ff4c8953e19decbf1fc9f582ce7f94e4c04f8c112f6ec55c21cb694cf193cdf7201290a44b9f562f969a0bc7aba135225088103cf822fae945cac1ac6945e0c02a8041d2425c2ae3fd246a5daee7ded6f81d4b9bdde459c130f23e9316a28fcadba331aa773eaec7abe12aba1bc68149a68428b6987e60ecf1f397aecf88993a7164e2f9e397beefc858b972e5fb97aedfa8d9bb76edff97d6ffecdb3278f7f015a7692a9fb020000', NULL);
INSERT INTO public.cloudmail_payloads VALUES ('golden', '22222222222222222222222222222222', '\x1f8b080000000000040363600083c2e655b9a9c5c589e9a9f19929372d6d8c08003d43736353730b7303135387d48ac4dc829c54bde4fc5cbbe5c5a54959a9c9254b1d8b15328b5715a526671664a6e695144f5c9f989787ac14622fc3ba7b0c2c4b8b4b80264ca6c0dad38e37ef2a26008ddc616a6162696a6264916691969c926c9c6c90666e6a609466b4b4a4283139b57135982a482c02ba69a581816e7a7e4e4a6adefad4bcb2d49cfc82d4f8e2d4bc94d4a20dc519f905c88e5d9e591c9f9b999b7a18ea6a57b7a2fc5c2b057465bc5c21f9560a681ee5e50a8684899502385078b978b99c13d35ef2720100aed799407c010000');
INSERT INTO public.cloudmail_schema VALUES (1);
ALTER TABLE ONLY public.cloudmail_documents
    ADD CONSTRAINT cloudmail_documents_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.cloudmail_migrations
    ADD CONSTRAINT cloudmail_migrations_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.cloudmail_outbox
    ADD CONSTRAINT cloudmail_outbox_pkey PRIMARY KEY (queue, id);
ALTER TABLE ONLY public.cloudmail_payloads
    ADD CONSTRAINT cloudmail_payloads_pkey PRIMARY KEY (queue, id);
ALTER TABLE ONLY public.cloudmail_schema
    ADD CONSTRAINT cloudmail_schema_pkey PRIMARY KEY (version);
CREATE INDEX cloudmail_outbox_created ON public.cloudmail_outbox USING btree (queue, created_at, id);
CREATE INDEX cloudmail_outbox_due ON public.cloudmail_outbox USING btree (queue, priority, visible_at) WHERE (visible_at IS NOT NULL);
CREATE INDEX cloudmail_outbox_finished ON public.cloudmail_outbox USING btree (queue, state, finished_at) WHERE (finished_at IS NOT NULL);
