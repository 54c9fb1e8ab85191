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
    payload bytea
);
CREATE TABLE public.cloudmail_payloads (
    queue text NOT NULL,
    id text NOT NULL,
    payload bytea NOT NULL
);
CREATE TABLE public.cloudmail_schema (
    version integer NOT NULL
);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '11111111111111111111111111111111', 1, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<11111111111111111111111111111111.1735787045@example.com>', '', '["ann@example.com"]', '{}', 452, '\x1f8b080000000000000363600083e4a655b9a9c5c589e9a9f19929372d6d0c09003d43736353730b7303135387d48ac4dc829c54bde4fc5cbb5545a9c9990599a97925c513d727e6e5214b426c620cbcc7c0beb4b804283c99028b4e3bdebcab9800346f479aa9459a9945a29991b1a581454a9a89b981a541629a91e1d292a2c4e4d4c6d560aa20b108e8a6950606bae9f93929a979cb8a53f352528b266d28cec82f403678c1a292fc8993d09dbe6045492a909d5892ba1ce8c1d4cc8292e5c9f97925a9152547ca5a1725961c976430323032d53530d43530523030b63230b13230d53630b03230589c529a7a9c8b11226f0454b2b8b834f71a93a59ea5c1a2cc94e32acc0650a08b858002f32545a9c52593194fdb3f8084e28115398979e9a5c0f85a945c0c00eb4d63a8c4010000');
INSERT INTO public.cloudmail_outbox VALUES ('golden', '22222222222222222222222222222222', 1, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<22222222222222222222222222222222.1735787045@example.com>', 'As is', '["ann@example.com"]', '{}', 380, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '44444444444444444444444444444444', 1, 'sent', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'ssr', 1, '550 Žádný takový', 'Q1', 0, 0, NULL, false, '<44444444444444444444444444444444.1735787045@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 763, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '33333333333333333333333333333333', 1, 'failed', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'srp', 1, '550 Žádný takový', 'Q2', 4, 1, 1735787045, true, '<33333333333333333333333333333333.1735787045@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 763, '\x1f8b0800000000000003a5523b6f1341103e427887f07ebf4c0abadc9ded380e91b1888444075488ced9db1bee2ededb5dddee59a1b444439102bba4b19d334eecc2415000522424db15bfc005fc16d63612174b88826976be99ddf966be1d4d1b5be775db0721900305cf1edecfa5ff617a329bce6457b2e652e6216c229f13d031f3f32d115a1b80e587e76850870453c0a6bd7aa988da01608f7b40a5a87611a5f1675d8b59073094501c471239a21c850282c6526ad2f1ccdc4f6dbe29a4ba54fd8f86bfaf0d7fdc5d57f53ea797f1f20a029cb292164e99904c220bb09969ca00612877c60747819a60d734171d466ca05da025208c434100b521f868b1906210718ef79354654fb88cc7139f06fb241c3459d8df2af6f69558d8657643b2b7956981b6d7286d60ac12534ad5b6ad71784ab0da4e009cbc2a8c6aedb9400ed0d6fefe4991844dd97ed47f570c37c0073d72a54f86f7723cff2796c879be9310017eb0803d7b9530872de47306cfb75c406a4e516ebd587c1a28af9eed845471091c78167c71a5e462d53062ad180450093a484a845d7fb41b956abbf7b5bf0552e7f6cb2ee29c7818498f5143e16fd59d119dcea9b3ebf96a590de545a3d06427b4847668e6f0ec91a3c78e9f38796aeef4fc99b3e7ce5fb878e9f295abd7aedfb879ebf69ddff766df3c7bf2f81752eaf9f5fb020000');
INSERT INTO public.cloudmail_payloads VALUES ('golden', '22222222222222222222222222222222', '\x1f8b080000000000000363600083c2e655b9a9c5c589e9a9f19929372d6d8c08003d43736353730b7303135387d48ac4dc829c54bde4fc5cbbe5c5a54959a9c9254b1d8b15328b5715a526671664a6e695144f5c9f989787ac14622fc3ba7b0c2c4b8b4b80c29329b0f6b4e3cdbb8a0940e37698a798249925a6589a19185a98a51a259a5a9a1a9a271a9b2f2d294a4c4e6d5c0da60a128b806e5a6960a09b9e9f93929ab73e35af2c3527bf2035be38352f25b5684371467e01b205cb338be3733373530f435dedea56949f6ba580ae8c972b24df4a01cda3bc5cc19030b15200070a2f172f977362da4b5e2e006af33cc07c010000');
INSERT INTO public.cloudmail_schema VALUES (1);
ALTER TABLE ONLY public.cloudmail_outbox
    ADD CONSTRAINT cloudmail_outbox_pkey PRIMARY KEY (queue, id);
ALTER TABLE ONLY public.cloudmail_payloads
    ADD CONSTRAINT cloudmail_payloads_pkey PRIMARY KEY (queue, id);
ALTER TABLE ONLY public.cloudmail_schema
    ADD CONSTRAINT cloudmail_schema_pkey PRIMARY KEY (version);
CREATE INDEX cloudmail_outbox_created ON public.cloudmail_outbox USING btree (queue, created_at, id);
CREATE INDEX cloudmail_outbox_due ON public.cloudmail_outbox USING btree (queue, priority, visible_at) WHERE (visible_at IS NOT NULL);
CREATE INDEX cloudmail_outbox_finished ON public.cloudmail_outbox USING btree (queue, state, finished_at) WHERE (finished_at IS NOT NULL);
