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
    is_indexed boolean,
    campaign text,
    batch text
);
CREATE TABLE public.cloudmail_payloads (
    queue text NOT NULL,
    id text NOT NULL,
    payload bytea NOT NULL
);
CREATE TABLE public.cloudmail_schema (
    version integer NOT NULL
);
INSERT INTO public.cloudmail_contents VALUES ('golden', '44444444444444444444444444444444', 7258118400, 799, '\x1f8b0800000000000403a5523b6f1341103e42784380f07e3b29e8e2b3e3b39d8b8c2112121d50213a676f6f7277f1ddeeea76cf0aa50b0a8a14d8258ded9c7162170e8202902221d92e10bfc005fc16d676241c239482697666767676be6f3e4519daf7d74d0f384716e41cb3ff30a31d62d1244e2fea499cd0523123a9ebf8116c208fb910c5d4cb367860ac03161f5ea05e1522540626e9540b79d4f4013bcc012278b98d08197fd636a8712086021a8f43812c5e0c030e7e4d5b7ccf8198e0ef729bb2f1aa119ea9d95fca4c9d0b3953f9bfe1fc58e9ff9c5b958d3f9bfa9261c6e35a2aae6b89a5b5443aad25cd545cab0b1f6128b6860743bec4b7138b2d58d43581b48114c0a50c72a3913f1a342018f8f8d4fb684a7fc1f9d4db73835e9d06ddcd7c674f52896d6ad6047d5b9aa46f6b85901ac6f26282c7ca96314c4fd059d9f681b9af72835ebb36b80758acfc7b85a1800dd17cdc7d970fd6c18368680bcfeddfcfb0ec9f5c24e3785684fbf8c13c76cc65975a743e9b5159b66103925be3c5c6cb8567bef4aae95640a45c38f61d03bed84230beacaa636a525d400568212110b6bd81724ae566e76b77134494996b6dc498eb60241c4a54197f2b6f0fbe8b3262ed389e14b42abd70901a2943892847a68e4e1f3b7ee2e4a9d367ce9e9b397fe1e2eca5cb57ae5ebb7ee3e6addb77eededbaf9b7ef3fce993df74e00c541f030000');
INSERT INTO public.cloudmail_contents VALUES ('golden-campaign', 'file-d7b613bbf99a-785b0751fc2c53dc14a4ce3d800e69ef', 253402214400, 1024, '\x000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff');
INSERT INTO public.cloudmail_contents VALUES ('golden-campaign', 'batch-001735787045-00000000-000000000000000000000000', 1735873445, 4, '\x78018baeae8d0500043801b1');
INSERT INTO public.cloudmail_documents VALUES ('relay:golden:0123456789abcdef', '09468e0d5dd89843', '{"first_tries":{"11111111111111111111111111111111":1735787045.0,"22222222222222222222222222222222":1735787045.0,"33333333333333333333333333333333":1735787045.0,"44444444444444444444444444444444":1735787045.0,"55555555555555555555555555555555":1735787045.0},"since":1735787045.0,"reason":"550 Žádný takový","refused_at":1735787045.0,"accepted_at":1735787043.0,"cleared_at":1735787044.0,"probed_at":1735787046.0}');
INSERT INTO public.cloudmail_documents VALUES ('rule:cce29d7978f13fa1', 'bf80342db02fe924', '{"at":1735787044.0,"terms":["09015f03c36d658f58bab527bb456d05","6ac6788ec3d015db0d4003f8d3eef7c2"],"queue":"golden"}');
INSERT INTO public.cloudmail_documents VALUES ('rule:5e2c0be524ed9aee', '51afa3bfb444b379', '{"at":1735787043.0,"terms":["00000000000000000000000000000000"]}');
INSERT INTO public.cloudmail_documents VALUES ('worker:golden:0123456789abcdef', 'c74a338839ec7448', '{"host":"host","pid":7,"version":"0.1.0","started_at":1735787044.0,"seen_at":1735787045.0,"relays":[{"name":"resend://","paused":"550 Žádný takový"}]}');
INSERT INTO public.cloudmail_documents VALUES ('counts:golden:2025-01-02', '4f04a5d30760ee02', '{"hours":{"1735786800.0":{"sent":1}},"last_writes":["0123456789abcdef.0"]}');
INSERT INTO public.cloudmail_documents VALUES ('limits:333bfa5244055d94', '23e2ad876d630b3f', '{"relay":"resend://","quota":100,"window":86400,"last_call_at":1735787045.0,"recipients":{"1735873445":3},"last_writes":["ab"]}');
INSERT INTO public.cloudmail_documents VALUES ('controls', '781499e4b24e3e7c', '{"pauses":{"golden":{"low":1735787045.0}},"revision":"0c4d956f16dfe0a8","suppressions":{"d5":"e7074d10"}}');
INSERT INTO public.cloudmail_documents VALUES ('event-counts:golden:2', '589ac570659fde48', '{"bounced":1}');
INSERT INTO public.cloudmail_documents VALUES ('event:golden:001735787045:44444444444444444444444444444444:e9e3911a612fdd5f', '817fe3f34585b17e', '{"kind":"bounced","term":"d5f55bf82456a74f63f7bfd6c3ae245b","at":1735787105.0,"detail":"550 5.1.1 No such user"}');
INSERT INTO public.cloudmail_documents VALUES ('suppressed:d5', '52a4ac649cd56d31', '{"d5f55bf82456a74f63f7bfd6c3ae245b":["bob@example.com",{"bounced":1735787045}]}');
INSERT INTO public.cloudmail_documents VALUES ('campaign:golden-campaign:c2d9a3cd88d2', '1f11ad399b6c53df', '{"name":"Květen","created_at":1798368529.5249565,"active_at":1798368529.5323045,"files":["file-d7b613bbf99a-785b0751fc2c53dc14a4ce3d800e69ef"]}');
INSERT INTO public.cloudmail_documents VALUES ('batch:golden-campaign:001735787045-00000000-000000000000000000000000', '230550efae5618b7', '{"mail_ids":["c2d9a3cd88d23d47c383b786fdb54000"]}');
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
INSERT INTO public.cloudmail_migrations VALUES (6, 'campaigns');
INSERT INTO public.cloudmail_outbox VALUES ('golden', '11111111111111111111111111111111', 1, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<11111111111111111111111111111111.4bc03599be52d30e@example.com>', '', '["ann@example.com"]', '{}', 505, '\x1f8b0800000000000403a5513b4ec34010b5a140e2067420d12147e38d4d640b11380525acd79360c95e5bde354a8b0407487281c821e44301252505928bf44829401c85257611250505af9891e6cd8cde9bd1b4257a77b30885a06dbc0cfc45f3c4fc0335cb6350b71dc7439bf875c033ecd02809b1c6e2e87496220b9200b914dd67caf92af92890fb98be88eb3859ad4f24aa792a71ac86314864294cbff8d2764642aae5fd7feb9a9f2f3e0faed4e2578b520f2c87798cb4bc06335bc88e8989ad914c29c3dba7654a68aa2c4c018c761cfac82be9bd0ded835cc6dddebad3c186a5318bb9c48e7cbfb9cfa92cf63402c436c03480ec43dd05cb05fb08c00518fa1916bb7ac913d5321459f4b1e5d41cc803bf38dc860ac66f5e0b15d5784851c8be3e6f7e97b77c9b8494b733f5e49c891f14307e61f9010000', '[1735787045.0,1735787055.0,2,1]', NULL, NULL, NULL, NULL, true, NULL, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '22222222222222222222222222222222', 1, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<22222222222222222222222222222222.1b1a095f1ee3fdcd@example.com>', 'As is', '["ann@example.com"]', '{}', 416, NULL, NULL, NULL, NULL, NULL, NULL, true, NULL, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden-campaign', 'c2d9a3cd88d23d47c383b786fdb54000', 2, 'pending', 'normal', 1798368529.5301147, NULL, 1798368529.5301147, NULL, NULL, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<c2d9a3cd88d23d47c383b786fdb54000.1dbad54db43553a4@example.com>', 'News', '["p2@example.com"]', '{}', 1471, '\x1f8b0800000000000403a5d03b4ec340100660537107ee90b0de5d7b6d81784814545c01edcecc62233bb6bc1b9116899622c905a228042920a0a4a4870b84821b7007a2842240c974331a8dbe7f826059d757b3929cd367749ae37c7f1738a65a00260972815281488451496cd1449231d60ed1688c241a29a2486879403d5dd605b5a12af76e5dd79c13f8c9095db8594390d73975bceb3fd47c7d71eaa883d43cb9acaad7e72bd3c6d647b079e3fce2eef0dfa4d7c3f7b79d23fd699f3993a9111c2c9998988244082015eb6fcce08f6634f6557ff08b3efa9171e2a9e7c7c7f99df65e43562ec30eef4d5341d66da85da37dd4755de4a07d5e75b617fdcbd465ba21bc0ce6dce605b550993814c6d834d52d954486a928b4c0211208a1d4124860c218c529d9d58782e00b743ebbb8bf010000', NULL, NULL, NULL, 'shop@example.com', NULL, NULL, 'Květen', '001735787045-00000000-000000000000000000000000');
INSERT INTO public.cloudmail_outbox VALUES ('golden-campaign', 'c2d9a3cd88d27beb76218886fbbab000', 2, 'pending', 'normal', 1798368529.5298169, NULL, 1798368529.5298169, NULL, NULL, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<c2d9a3cd88d27beb76218886fbbab000.6c8801503875dbc5@example.com>', 'News', '["p0@example.com"]', '{}', 1410, '\x1f8b080000000000040363600083de9655b9a9c5c589e9a9f1992937ed6d928d522c138d93532c2c528ccc935293cccd8c0c2d2c2cccd2929212930c0c0cf4cc922d2c0c0c4d0d8c2dcc4d5392924d1d522b12730b7252f592f373ed9617972665a526972cf14b2d2f5e55949a9c5990999a57523c715d8101b2c265c5a97929a9451b8a33f20b90c5216e62b87b8f816d697109d0dcc9143be9b4e3ad33d62e892f5a77585a9a19981b2719a7251ba6a519a49a9ba51a259b2525a7421d3309c3350b1695e44f9c84e6f405287e5c52925a51b2c82373756249496272462ed8b393d72415e527679416a5ea15a4a4ad4f2c28c8c94c4e2cc9cccfd307f20f403cc9c2c0c0c8c4ccc2cac6cec1c9c5cdc3cbc72f2028242c222a262e2129252d232b27afa0a8a4aca2aaa6aea1a9a5ada3aba76f6068646c626a666e6169656d636b67efe0e8e4ece2eae6eee1e9e5ede3ebe71f1018141c121a161e1119151d131b179f9098949c929a969e9199959d939b975f5058545c525a565e5159555d535b57dfd0d8d4dcd2dad6ded1d9d5ddd3dbd73f61e2a4c953a64e9b3e63e6acd973e6ce9bbf60e1a2c54b962e5bbe62e5aad56bd6ae5bbf61e3a6cd5bb66edbbe63e7aedd7bf6eedb7fe0e0a1c3478e1e3b7ee2e4a9d367ce9e3b7fe1e2a5cb57ae5ebb7ee3e6addb77eedebbffe0e1a3c74f9e3e7bfee2e5abd76fdebe7bffe1e3a7cf5fbe7efbfee3e7afdf7ffefefb3feaffd1f81fc9e91f003ae445a982050000', NULL, NULL, NULL, 'shop@example.com', NULL, NULL, 'Květen', NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden-campaign', 'c2d9a3cd88d2c3f460feee647b265000', 2, 'pending', 'normal', 1798368529.5300364, NULL, 1798368529.5300364, NULL, NULL, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<c2d9a3cd88d2c3f460feee647b265000.61dd61f5c61c4c05@example.com>', 'News', '["p1@example.com"]', '{}', 1471, '\x1f8b0800000000000403a5d03b4e03311006e0a5e20e14dc20c1f6aeed5d81784814545c01d9e331bb289bb5d68e488b444b91e4025114821422a0a4a4870b8482137008a2842240c974331a8dbe7fa2685937d7d312bd57e7785698f9c11e3093a9184c9a1a06b14d04b1882812a999e08490a6a0c6086a39080a09107e885d55ba1636a12af7ef7c475f2084f1295efa698d50b802dbc1f71e1c5d5f9c786c1bac9f7c5eb9f5f9cab4b1f5116ddefab0b83bf837e9f5e8fd6df7587d6e3f4b894c80466d25238c25c6104a7946bf31fd3f9ae12854bdfe2ffaf047c671c06e189d14f72a040579b90c3b98e9ba82bc5363d319fba89c6b15a04251b57716fdcbc4e7aa467315cd992d5ad830520b1a6b6db34c3564ca35919c5a60c06303345109606c5242506468571f8aa22f7730ea9abf010000', NULL, NULL, NULL, 'shop@example.com', NULL, NULL, 'Květen', NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '33333333333333333333333333333333', 1, 'failed', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'srp', 1, '550 Žádný takový', 'Q2', 4, 1, 1735787045, true, '<33333333333333333333333333333333.3aef831731db7384@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 799, '\x1f8b0800000000000403a5523b6f1341103e42784380f07e3b29e8e2f3133b91314442a2032a4467f6f6c67717efedae6ef7ac50baa0a048815dd2d8ce192776e1202800291292ed02f10b5cc06f616d47c2314214996667666767e7fbe6d3b4917d7fdd7241086441ce31070f32f1ff58388e209f8e4753f1a869a4e2e9c44358472e2710c6cccd36856fac01961f9ea37e0d424c0526edd68a05d4f2003bdc012a45a583289d7cd63198b12f86229a8c03892c510a7c015e3d117b2f809ae0ed089bf1c9aa319e99f95fda5c43483553e5c0707eac0e7e2ebc548d3fc7a2cbc97bc96402c522692392cc1bd1687e19529186f41086527b7470e4297cdb91c892c58809b403b4088471c88d47fe68309f62109353efa129ff05e7537f97f8fd06f37b1b85eeaea212dbccac4bf6b63c4ddfe62aa5758cd5c5148fd54d63949ea2b3bae50127af72c35e3b36907d2c56ffbdc240c2ba6c3deabd2bf86be04238b0a54b0677333cfb2717ca38ae15121ebebf881d7385308b2d66333acf366d406a6ba2d47cb1f4d4535e2dd5f6a9928bc09e63c0175b4a2e56747d424d3a01548436921261db1d2aa75c6975bff6364086b999ef20ce8983917418d555fcadb235fc2ecca9b5edb84ad0baf282616aac0c2da41d9a393c7be4e8b1e3274e9e3a7d66eeecb9f3f3172e5eba7ce5eab5eb376edeba7d67af6ef6cdb3278f7f03f6657a9d1f030000', NULL, NULL, NULL, 'shop@example.com', NULL, true, NULL, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '44444444444444444444444444444444', 1, 'sent', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'ssr', 1, '550 Žádný takový', 'Q1', 0, 0, NULL, false, '<44444444444444444444444444444444.5c7295c3460b599c@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 799, NULL, NULL, 'resend://', NULL, 'shop@example.com', NULL, true, NULL, NULL);
INSERT INTO public.cloudmail_payloads VALUES ('golden', '22222222222222222222222222222222', '\x1f8b080000000000040363600083fe9655b9a9c5c589e9a9f1992937ed6d8c08003dc324c344034bd334c3d454e3b494e41487d48ac4dc829c54bde4fc5cbbe5c5a54959a9c9254b1d8b15328b5715a526671664a6e695144f5c9f989787ac7459716a5e4a6ad186e28cfc02647188ab18b6dc6360595a5c02347932c58e3aed78f3ae6202d0e01d6666c91666499669a986496626468649491606c9a96966494b4b8a1293531b5783a982c422a08b571a18e8a6e7e7a4a4e6ad4fcd2b4bcdc92f488dc7e1e4e599c5f1b999b9a987a16e77752bcacfb55240f7192f5748be95025a30f072054342cc4a011c64bc5cbc5cce89692f79b900c1735bb2a0010000');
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
