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
    batch text,
    only_held boolean,
    stored_at double precision,
    is_key_free boolean
);
CREATE TABLE public.cloudmail_payloads (
    queue text NOT NULL,
    id text NOT NULL,
    payload bytea NOT NULL
);
CREATE TABLE public.cloudmail_schema (
    version integer NOT NULL
);
CREATE VIEW public.cloudmail_keep_these_tables_see_include_name AS
 SELECT 1 AS guard
   FROM public.cloudmail_schema,
    public.cloudmail_outbox,
    public.cloudmail_payloads,
    public.cloudmail_documents,
    public.cloudmail_lookup,
    public.cloudmail_contents,
    public.cloudmail_migrations
  WHERE false;
INSERT INTO public.cloudmail_contents VALUES ('golden', '44444444444444444444444444444444', 7258118400, 799, '\x1f8b0800000000000403a5523b6f1341103621bc214078bf9d1474b9f3e39c3391314442a2032a4467f6f6c67717dfedae6ef7ac50baa0a048815dd2d8ce192776e1202800291292ed02f10b5cc06f616d47c2314214996667666767e7fbe68b4446f6fd75cb03ce910539c71c3cc868ff31c5481a894412c775534f259721f510d691c75c5030f5b24d1e186b80c587e7a85f8328958149bab56201b57cc00e7380085ee92042269f750c6aec8ba18826e350208b97c280835fd712ef391013fc1d6e53365935c63333ff2b32d7e042ce5439309c1fab839f0b2f65e3cf3a4ec735f39e968f2febf1941e4b232d6f603ddd103ec2506a8f0e867c896f3b165bb2a86b02e90029824b19e4c6237f34684030f0c9a9f7d094ff82f3a9bfeb06fd060d7a1b85eeaea412dbd4ac0bfab63c4ddfe62a21758ce5c5148fd54d63949ea2b3bae503735fe586bd766c70f7b158fdf70a4301eba2f5a8f7ae10ac81074a680bcf1ddccdb0ec9f5c34e3785694fbf8fe2276cc15975a74319b5159b66903925be3a5e68ba5a7bef46a7a3b20522e1cfb8e015f6c21185f51d50935a92ea022b4911008dbde5039e54aabfbb5b701426166be8318731d8c8443892ae36f95ade1770a23d6b6e34941abd20b87a9b13222d1c8a199c3b3478e1e3b7ee2e4a9d367e6ce9e3b3f7fe1e2a5cb57ae5ebb7ee3e6addb77f6ea66df3c7bf2f83798b4cdce1f030000');
INSERT INTO public.cloudmail_contents VALUES ('golden-campaign', 'file-290e92aff7d0-785b0751fc2c53dc14a4ce3d800e69ef', 253402214400, 1024, '\x000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff');
INSERT INTO public.cloudmail_contents VALUES ('golden-campaign', 'batch-001735787045-00000000-000000000000000000000000', 1735873445, 4, '\x78018baeae8d0500043801b1');
INSERT INTO public.cloudmail_documents VALUES ('relay:golden:0123456789abcdef', '46e22d9bdc09c3c2', '{"first_tries":{"11111111111111111111111111111111":1735787045.0,"22222222222222222222222222222222":1735787045.0,"33333333333333333333333333333333":1735787045.0,"44444444444444444444444444444444":1735787045.0,"55555555555555555555555555555555":1735787045.0},"since":1735787045.0,"reason":"550 Žádný takový","refused_at":1735787045.0,"accepted_at":1735787043.0,"cleared_at":1735787044.0,"probed_at":1735787046.0}');
INSERT INTO public.cloudmail_documents VALUES ('rule:7b055aed5af57161', 'f67a2abe8699683b', '{"at":1735787044.0,"terms":["09015f03c36d658f58bab527bb456d05","6ac6788ec3d015db0d4003f8d3eef7c2"],"queue":"golden"}');
INSERT INTO public.cloudmail_documents VALUES ('rule:fa96e0ace8df8e83', 'c46c0d17d3d8277d', '{"at":1735787043.0,"terms":["00000000000000000000000000000000"]}');
INSERT INTO public.cloudmail_documents VALUES ('worker:golden:0123456789abcdef', '29dae421693e3185', '{"host":"host","pid":7,"version":"0.1.0","started_at":1735787044.0,"seen_at":1735787045.0,"relays":[{"name":"resend://","paused":"550 Žádný takový"}]}');
INSERT INTO public.cloudmail_documents VALUES ('counts:golden:2025-01-02', 'd87d538b8286fa0b', '{"hours":{"1735786800.0":{"sent":1}},"last_writes":["0123456789abcdef.0"]}');
INSERT INTO public.cloudmail_documents VALUES ('limits:333bfa5244055d94', '4a87c2cf52903091', '{"relay":"resend://","quota":100,"window":86400,"last_call_at":1735787045.0,"recipients":{"1735873445":3},"last_writes":["ab"]}');
INSERT INTO public.cloudmail_documents VALUES ('controls', '9296968ab42ac0cb', '{"pauses":{"golden":{"low":1735787045.0}},"revision":"641c136b80f8ca16","suppressions":{"d5":"4b4cc978"},"suppression_changes":1}');
INSERT INTO public.cloudmail_documents VALUES ('event-counts:golden:5', 'c0eda2941d8a3981', '{"bounced":1}');
INSERT INTO public.cloudmail_documents VALUES ('event:golden:001735787045:44444444444444444444444444444444:e9e3911a612fdd5f', '3215f58a711fc0c0', '{"kind":"bounced","term":"d5f55bf82456a74f63f7bfd6c3ae245b","at":1735787105.0,"detail":"550 5.1.1 No such user"}');
INSERT INTO public.cloudmail_documents VALUES ('suppressed:d5', 'c53a444bb7c89771', '{"d5f55bf82456a74f63f7bfd6c3ae245b":["bob@example.com",{"bounced":1735787045}]}');
INSERT INTO public.cloudmail_documents VALUES ('suppression-log:0001', '2614b4de97439a79', '["d5",null,"4b4cc978",{"d5f55bf82456a74f63f7bfd6c3ae245b":"bounced"}]');
INSERT INTO public.cloudmail_documents VALUES ('campaign:golden-campaign:c2d9a3cd88d2', 'dc6ee086a6b8dda6', '{"name":"Květen","created_at":1798562937.1925292,"active_at":1798562937.2103992,"files":["file-290e92aff7d0-785b0751fc2c53dc14a4ce3d800e69ef"],"sees_purges":true}');
INSERT INTO public.cloudmail_documents VALUES ('batch:golden-campaign:001735787045-00000000-000000000000000000000000', 'd499b666d4a437a4', '{"mail_ids":["c2d9a3cd88d23d47c383b786fdb54000"]}');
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
INSERT INTO public.cloudmail_migrations VALUES (7, 'marks');
INSERT INTO public.cloudmail_outbox VALUES ('golden', '11111111111111111111111111111111', 2, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<11111111111111111111111111111111.87264a03107ca307@example.com>', '', '["ann@example.com"]', '{}', 505, '\x1f8b0800000000000403a551bd4e0241103eb430f10dec34b1337799dbfb592046f4292c65b33be225dcdee57631b426fa00c00b904304b1d0d2d2c28482de8442e3a3b87214040a0bbf6226996f66f27d3396b540f77612a352ac81179198d78edd3fe09429097d069e0b94330fe829b6599c36d1e1497c32c99047698452abce339372957c502805662fea2a4957eb638d669e691c99618c525d082b9d7f593b43a5cdf2debf75cdcee69f0775b3f815429f0665d70dc24b9f071e52e20a8ff170a833c6f1e669915296190b8f007623690a944be9dd0dedfd5c279deebad3fe86a5114fa4c6b67ebfbecb999eee59044860836b03d907af0a7e158223802ac040b470ba5b2a78625a06aa157f6c559c0ae491981e6ec312f66f5e0b4b8ade67a874af34ab7d17b77c1b37996cb4cc9373ae7e006ba88062f9010000', '[1735787045.0,1735787055.0,2,1]', NULL, NULL, NULL, NULL, true, NULL, NULL, false, 1798562937.044429, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '22222222222222222222222222222222', 2, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<22222222222222222222222222222222.ecedd690fcae7fa9@example.com>', 'As is', '["ann@example.com"]', '{}', 416, NULL, NULL, NULL, NULL, NULL, NULL, true, NULL, NULL, false, 1798562937.074514, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden-campaign', 'c2d9a3cd88d23d47c383b786fdb54000', 2, 'pending', 'normal', 1798562937.2179976, NULL, 1798562937.2179976, NULL, NULL, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<c2d9a3cd88d23d47c383b786fdb54000.dcdb659390968ee0@example.com>', 'News', '["p2@example.com"]', '{}', 1471, '\x1f8b0800000000000403a5d0bd4ec3301007f030f10e0c2ccc0dae9d38b684f8d858e01590ed3b93a0a6b162577445626568fb0255558a54103032b2c30b9481e7808daa65283072db9d4ea7dfffa268515797d312bd57a77852c06c6fc750908a191002288324334c309d096e41a709212406039aa7924922b94024fbd855a56b616caa72f7c677f4199a303ec6733fadd114aec076f0bd7b475717271edb80f5a3cf2bb73a5f9ad636dea3f56b1fe67707ff26bd1cbcbd7e6e1e6d7d3c31011c294fb54dd41caf81649c298bdf98fe1fcd7014aa5eff177df823e33860378c0e8b5b15823279b9083bb8d37565f24e8db103fba09c6b154685a26a6fcffbe789cf558d7011cda82d5ad8a092a0a4cada0c482313a92659dab4869a948169262a31c84010825ca25d7e288abe00bb3cc0b5bf010000', NULL, NULL, NULL, 'shop@example.com', NULL, NULL, 'Květen', '001735787045-00000000-000000000000000000000000', false, 1798562937.222243, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden-campaign', 'c2d9a3cd88d27beb76218886fbbab000', 2, 'pending', 'normal', 1798562937.2180943, NULL, 1798562937.2180943, NULL, NULL, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<c2d9a3cd88d27beb76218886fbbab000.43fa79d53931e47e@example.com>', 'News', '["p0@example.com"]', '{}', 1410, '\x1f8b080000000000040363600083de9655b9a9c5c589e9a9f1992937ed6d928d522c138d93532c2c528ccc935293cccd8c0c2d2c2cccd2929212930c0c0cf44c8cd312cd2d534c8d2d8d0d534dcc531d522b12730b7252f592f373ed9617972665a526972cf14b2d2f5e55949a9c5990999a57523c715d8101b2c265c5a97929a9451b8a33f20b90c5216e62b87b8f816d697109d0dcc9143be9b4e3ad333fe57c25ab77a41a25a7a498185818991a1a9819a5189b1958a425a69a99431d3309c3350b1695e44f9c84e6f405287e5c52925a51b2c82373756249496272462ed8b393d72415e527679416a5ea15a4a4ad4f2c28c8c94c4e2cc9cccfd307f20f403cc9c2c0c0c8c4ccc2cac6cec1c9c5cdc3cbc72f2028242c222a262e2129252d232b27afa0a8a4aca2aaa6aea1a9a5ada3aba76f6068646c626a666e6169656d636b67efe0e8e4ece2eae6eee1e9e5ede3ebe71f1018141c121a161e1119151d131b179f9098949c929a969e9199959d939b975f5058545c525a565e5159555d535b57dfd0d8d4dcd2dad6ded1d9d5ddd3dbd73f61e2a4c953a64e9b3e63e6acd973e6ce9bbf60e1a2c54b962e5bbe62e5aad56bd6ae5bbf61e3a6cd5bb66edbbe63e7aedd7bf6eedb7fe0e0a1c3478e1e3b7ee2e4a9d367ce9e3b7fe1e2a5cb57ae5ebb7ee3e6addb77eedebbffe0e1a3c74f9e3e7bfee2e5abd76fdebe7bffe1e3a7cf5fbe7efbfee3e7afdf7ffefefb3feaffd1f81fc9e91f007d6bcabb82050000', NULL, NULL, NULL, 'shop@example.com', NULL, NULL, 'Květen', NULL, false, 1798562937.2226, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '33333333333333333333333333333333', 2, 'failed', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'srp', 1, '550 Žádný takový', 'Q2', 4, 1, 1735787045, true, '<33333333333333333333333333333333.1e139faa023d8678@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 799, '\x1f8b0800000000000403a5523b6f1341103e42784380f07e3b29e872e7e420ce45c61009890ea8109db3b737f788ef7657b77b56285d5050a4c02e696ce78c13bb701014801409c97681f8052ee0b7b0b623e118a1144cb333b3b3b3f37df329cac0bebf6e04c0397220eb59bd8769fd0053e7615e376c84920bbab5b4985a7a04eb28603ea89806993a8fcc35c0e2c30bd4ad4082cac022ed4a3e871a21608f7940042fb51021a3cf5a2635f7c59047a3712c90c30b71c421acde5b78cf815810ee7097b2d1aa219e89e95fca548d0b3953e9bfe1fc58e9fd9c59958d3f2fda263652b661e8e8be6563e9ebc8c006ae8910612834070743a1c4b79d4cce39d4b780b480e4c1a70cb2c3913f9a342218f8e8d47b688a7fc1f9d4ddf5a36e8d469d8d5c7b5752895d6a55057d5b1ca76f7385902ac6f2628cc7f2a639488fd159de0a81f9afb2fd5e3b2ef8fb582cff7b85b18075d178dc79978bd62000357645e0f7eea659e64f2e91f60227c143fc60167bd6b24f1d3a9b496b2c537701c9adf142fde5dcb3507a95543322522e1c879e095f5c21185fd6b41135693ea03c34911008bb415f39c552a3fdb5b301426596dd428cf91e46c2a34493f1b7d256ff3b951167db0ba4a035e9c5fdd450194a4239347178f2c8d163c74f9c3c75faccd4d973e7a72f5cbc74f9cad56bd76fdcbc75fbce5edde49be74f9ffc06ea3f626e1f030000', NULL, NULL, NULL, 'shop@example.com', NULL, true, NULL, NULL, false, 1798562937.036698, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '44444444444444444444444444444444', 2, 'sent', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'ssr', 1, '550 Žádný takový', 'Q1', 0, 0, NULL, false, '<44444444444444444444444444444444.b3b223c17d7536e5@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 799, NULL, NULL, 'resend://', NULL, 'shop@example.com', NULL, true, NULL, NULL, false, 1798562937.018431, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden-campaign', 'c2d9a3cd88d2c3f460feee647b265000', 2, 'pending', 'normal', 1798562937.2181373, NULL, 1798562937.2181373, NULL, NULL, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<c2d9a3cd88d2c3f460feee647b265000.77ed98ae07c04e9c@example.com>', 'News', '["p1@example.com"]', '{}', 1471, '\x1f8b0800000000000403a5d0bd4ec3301007f030f10e0c881768711c277624c4c7c602af802ee733096a1a2b764547905819dabe4055952215048c8cecf00265e03dd8a85a860223b7dde974fafd2f0816757d352dc93938a59342cff67690eb1422d44a698e9111093344940899f124668c35a5249d2a202691094a719fba50da1635b12a776f5d273b23f4e3633a77d39ab0b005b5bdeb3dd8707571e2a8ada97e72796557e74bd3dac647b07ee3fcfceee0dfa4d783f7b7cfcda3ad8b6799f0182511868a47a0841088a021fcc6f4ff6886235ff5fabfe8c31f19c79eba7e7458dc81f78079b9083bb8cfea0af34e4d4dabcd2358db2a107c51b5b7e7fdcbc4e55093be0c66dc142d6af09451cac118a95943aa3863320e0d728c238da100811469c518252999e58782e00b586b1e66bf010000', NULL, NULL, NULL, 'shop@example.com', NULL, NULL, 'Květen', NULL, false, 1798562937.222868, NULL);
INSERT INTO public.cloudmail_payloads VALUES ('golden', '22222222222222222222222222222222', '\x1f8b080000000000040363600083fe9655b9a9c5c589e9a9f1992937ed6d8c0800bdd4e4d49414334b83b4e4c454f3b4444b87d48ac4dc829c54bde4fc5cbbe5c5a54959a9c9254b1d8b15328b5715a526671664a6e695144f5c9f989787ac7459716a5e4a6ad186e28cfc02647188ab18b6dc6360595a5c02347932c58e3aed78f3ae6202d0e01d69a606e68616c68689c96949c62969a6c689e64649a989264b4b8a1293531b5783a982c422a08b571a18e8a6e7e7a4a4e6ad4fcd2b4bcdc92f488dc7e1e4e599c5f1b999b9a987a16e77752bcacfb55240f7192f5748be95025a30f072054342cc4a011c64bc5cbc5cce89692f79b900c527e68ca0010000');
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
CREATE INDEX cloudmail_outbox_unsent ON public.cloudmail_outbox USING btree (queue, state, created_at, id) WHERE (state = ANY (ARRAY['failed'::text, 'expired'::text, 'cancelled'::text]));
