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
INSERT INTO public.cloudmail_contents VALUES ('golden', '44444444444444444444444444444444', 7258118400, 799, '\x1f8b0800000000000403a5523b6f1341103e42784380f07e9b1474b9732ecec391314442a2032a44e7ecedcd3de2bbddd5ed9e154a17141429b04b1adb39e3c42e1c0405204542b25d207e810bf82daced485c8c1005d3ecccececec7cdf7c8a32b46faf9a3e708e6cc8b966ff4126f50f5375b4b06c80a1cf2f2ca50d6b4e7f081bc8671ea898fad9060f8d75c0e2fd73d4ab4282cac0249d6a218f9a016097b940042fb71121f1676d831a076228a0781c0964f3621472086a29fd1d076242b0cb1dcae255233c13d33f95a93a1772a6f27fc3f9bedaff71774d36fea443da5a06732e85d349d3b2ac79584c5b905cac8b006128b686074381c4b7934ccedad43381b48114c0a30c72a3913f18342418787cea7d34a53fe07ceced7961af4ec3ee66beb327a9c40e356b82be298dd3b7b54a480d637931c66365cb18a6c7e8ac6c07c0bc97b941af5d07bc032c56febec248c086683eeabecd87ebe0831a39c2f7faf7322cfb3b97c8b8be9de001be3f835d73c5a3369dc96634966d3880e4d678b1f162f66920bdea522b24522e1c07ae019f1d21185fd1b4989a340f50015a4808841d7fa09c52b9d9f9d2dd04a132d36a23c63c1723e152a2c9f86b797bf09dca88bde3fa52d09af4a2416aa40c25a11c9a383c79e4e8b1e3274e9e3a7d66eaecb9f3d3172e5eba7ce5eab5eb376edeba7d67bf6ef2f5b3278f7f011c84baf41f030000');
INSERT INTO public.cloudmail_contents VALUES ('golden-campaign', 'file-00d293aa7d1d-785b0751fc2c53dc14a4ce3d800e69ef', 253402214400, 1024, '\x000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff');
INSERT INTO public.cloudmail_contents VALUES ('golden-campaign', 'batch-001735787045-00000000-000000000000000000000000', 1735873445, 4, '\x78018baeae8d0500043801b1');
INSERT INTO public.cloudmail_documents VALUES ('relay:golden:0123456789abcdef', '7df99a5e91ea949e', '{"first_tries":{"11111111111111111111111111111111":1735787045.0,"22222222222222222222222222222222":1735787045.0,"33333333333333333333333333333333":1735787045.0,"44444444444444444444444444444444":1735787045.0,"55555555555555555555555555555555":1735787045.0},"since":1735787045.0,"reason":"550 Žádný takový","refused_at":1735787045.0,"accepted_at":1735787043.0,"cleared_at":1735787044.0,"probed_at":1735787046.0}');
INSERT INTO public.cloudmail_documents VALUES ('rule:78f110f6ce5999a2', '592971a41f1e925e', '{"at":1735787044.0,"terms":["09015f03c36d658f58bab527bb456d05","6ac6788ec3d015db0d4003f8d3eef7c2"],"queue":"golden"}');
INSERT INTO public.cloudmail_documents VALUES ('rule:449345df7ce98bf6', 'ef44dbb2ec0fbf61', '{"at":1735787043.0,"terms":["00000000000000000000000000000000"]}');
INSERT INTO public.cloudmail_documents VALUES ('worker:golden:0123456789abcdef', '8f9327833a61da01', '{"host":"host","pid":7,"version":"0.1.0","started_at":1735787044.0,"seen_at":1735787045.0,"relays":[{"name":"resend://","paused":"550 Žádný takový"}]}');
INSERT INTO public.cloudmail_documents VALUES ('counts:golden:2025-01-02', 'c4df914d404e5ede', '{"hours":{"1735786800.0":{"sent":1}},"last_writes":["0123456789abcdef.0"]}');
INSERT INTO public.cloudmail_documents VALUES ('limits:333bfa5244055d94', 'f352a8e7a8822129', '{"relay":"resend://","quota":100,"window":86400,"last_call_at":1735787045.0,"recipients":{"1735873445":3},"last_writes":["ab"]}');
INSERT INTO public.cloudmail_documents VALUES ('controls', 'df087ba2ed990a5b', '{"pauses":{"golden":{"low":1735787045.0}},"revision":"7b75269457c46a65","suppressions":{"d5":"cb862962"},"suppression_changes":1}');
INSERT INTO public.cloudmail_documents VALUES ('event-counts:golden:2', 'd9944ec20b12346f', '{"bounced":1}');
INSERT INTO public.cloudmail_documents VALUES ('event:golden:001735787045:44444444444444444444444444444444:e9e3911a612fdd5f', 'fb3cfe6b19560945', '{"kind":"bounced","term":"d5f55bf82456a74f63f7bfd6c3ae245b","at":1735787105.0,"detail":"550 5.1.1 No such user"}');
INSERT INTO public.cloudmail_documents VALUES ('suppressed:d5', '16bfe5c2a6c58d4a', '{"d5f55bf82456a74f63f7bfd6c3ae245b":["bob@example.com",{"bounced":1735787045}]}');
INSERT INTO public.cloudmail_documents VALUES ('suppression-log:0001', 'afb5c87f9cd46724', '["d5",null,"cb862962",{"d5f55bf82456a74f63f7bfd6c3ae245b":"bounced"}]');
INSERT INTO public.cloudmail_documents VALUES ('campaign:golden-campaign:c2d9a3cd88d2', 'eaff2f4207874cc2', '{"name":"Květen","created_at":1798557483.529375,"active_at":1798557483.541395,"files":["file-00d293aa7d1d-785b0751fc2c53dc14a4ce3d800e69ef"]}');
INSERT INTO public.cloudmail_documents VALUES ('batch:golden-campaign:001735787045-00000000-000000000000000000000000', '4a68e876b09074ea', '{"mail_ids":["c2d9a3cd88d23d47c383b786fdb54000"]}');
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
INSERT INTO public.cloudmail_outbox VALUES ('golden', '11111111111111111111111111111111', 2, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<11111111111111111111111111111111.32d5e9421eaf57e7@example.com>', '', '["ann@example.com"]', '{}', 505, '\x1f8b0800000000000403a5513b4ec3401075a040e2067420d12147e31f8e2344e01494b0d99d184bf6daf26e505a2438409c0b440ef9100a282929905ca4474a01e2282c898b28292878c58c346f66f4de8ca62d90dd4d231482f87819b079e3c4f80355cb640e7ab6692069392eba67d82151126295c6d1e934451a24017229bacf84f355722490334c5fc4759cacd62712d53c913856c318247229ac72f1a5ed0c8554cb7bffd6353b9f7f1e5ca9c5af2e751c40eb98628d19485bb526b55b5e13873225146f9f162921a9b2f008a0fb71c89097d2b30dedfd5cc6dd6cdd697fc3d298c65c6247bedfdce744167b9a09a6a383a183b90f561dec3a3847007580016b63b15b59f2a66a198876f4b1e5553dc803561c6e4309fd37af8592721f5214b2579935be97b77c9b8484fb6df5e49c8a1f67024571f9010000', '[1735787045.0,1735787055.0,2,1]', NULL, NULL, NULL, NULL, true, NULL, NULL, false, 1798557483.431787, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '22222222222222222222222222222222', 2, 'pending', 'normal', 1735787045, NULL, 1735787045, 1735689600, 7258118400, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<22222222222222222222222222222222.31ca85f8fb2cc208@example.com>', 'As is', '["ann@example.com"]', '{}', 416, NULL, NULL, NULL, NULL, NULL, NULL, true, NULL, NULL, false, 1798557483.43527, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden-campaign', 'c2d9a3cd88d23d47c383b786fdb54000', 2, 'pending', 'normal', 1798557483.5467825, NULL, 1798557483.5467825, NULL, NULL, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<c2d9a3cd88d23d47c383b786fdb54000.05136851a6dc0dc7@example.com>', 'News', '["p2@example.com"]', '{}', 1471, '\x1f8b0800000000000403a5903d4ec34010464dc51db843c27ad7eb5d4b889f8e2a5740bb33636c14c7967723d222d15224b94014852005042929a9810b8482822b7001a2842240c974dfa7d1e8bd0982d55c5dce0a72ce9cd2498e8b833de0981801a83572819102a185553a4ed1ca8831d6643214b196a1891118823aa49e29aa3635a12cf66f5cd79e11f8498bceddac26c8ab9c3adef5ef2bbeb93875d441aae72e2babcd7ecdb4b5f31e6c5f3bbfbc3bfc37d2cbd1dbebe7f347da7a848487cc44712215452a4eecd2888335df30833f34a3b12ffb835fe8a31f8e134f3d3f3ece6f8df706b262253bbcb3750959b7a66685e983a9aa760ec6e7656777999fa62e3335e145b0e069dea60663c813618cc2101b4a4bcb940c53e020054218990848a0668ce284d2f58782e00b87ab8553bf010000', NULL, NULL, NULL, 'shop@example.com', NULL, NULL, 'Květen', '001735787045-00000000-000000000000000000000000', false, 1798557483.550674, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden-campaign', 'c2d9a3cd88d27beb76218886fbbab000', 2, 'pending', 'normal', 1798557483.5468478, NULL, 1798557483.5468478, NULL, NULL, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<c2d9a3cd88d27beb76218886fbbab000.b9dacd2f551d3ebc@example.com>', 'News', '["p0@example.com"]', '{}', 1410, '\x1f8b080000000000040363600083de9655b9a9c5c589e9a9f1992937ed6d928d522c138d93532c2c528ccc935293cccd8c0c2d2c2cccd2929212930c0c0cf4922c531293538cd24c4d0d538c5393921d522b12730b7252f592f373ed9617972665a526972cf14b2d2f5e55949a9c5990999a57523c715d8101b2c265c5a97929a9451b8a33f20b90c5216e62b87b8f816d697109d0dcc9143be9b4e3ad339f4f3d8a13d861919a0af45caaa551a261aa45628a85495a4aa2b9519a21d43193305cb3605149fec449684e5f80e2c72525a915258b3c3257279694242667e4823d3b794d52517e72466951aa5e414adafac482829ccce4c492ccfc3c7d20ff00c4932c0c0c8c4ccc2cac6cec1c9c5cdc3cbc7cfc028242c222a262e2129252d232b272f20a8a4aca2aaa6aea1a9a5ada3aba7afa068646c626a666e6169656d636b676f60e8e4ece2eae6eee1e9e5ede3ebe7efe018141c121a161e1119151d131b171f1098949c929a969e9199959d939b979f9058545c525a565e5159555d535b575f50d8d4dcd2dad6ded1d9d5ddd3dbd7dfd13264e9a3c65eab4e93366ce9a3d67eebcf90b162e5abc64e9b2e52b56ae5abd66edbaf51b366edabc65ebb6ed3b76eedabd67efbefd070e1e3a7ce4e8b1e3274e9e3a7de6ecb9f3172e5eba7ce5eab5eb376edeba7de7eebdfb0f1e3e7afce4e9b3e72f5ebe7afde6edbbf71f3e7efafce5ebb7ef3f7efefafde7efbfffa3fe1f8dff919cfe01cd27d88582050000', NULL, NULL, NULL, 'shop@example.com', NULL, NULL, 'Květen', NULL, false, 1798557483.550978, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '33333333333333333333333333333333', 2, 'failed', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'srp', 1, '550 Žádný takový', 'Q2', 4, 1, 1735787045, true, '<33333333333333333333333333333333.73dc4c887113966d@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 799, '\x1f8b0800000000000403a5523b6f1341103e42784380f07e3b29e872e7b313db44c61009890ea8109dd9db9bdc5d7cb7bbbaddb342e9828222057649633b679cd88583a000a44848b60bc42f7001bf85b51d898b11a2c8343b333b3b3bdf379fa28cecfbeb96079c230bf28e3978904dfec7d474d2c48b389349eb7af25e2a653e8475e43117544cbd5c9307c61a60f1e139ead720466560926ead58402d1fb0c31c2082573a8890e8b38e418d7d311451340e05b278290c38f8f5c5c47b0ec4047f87db9445abc678a6667f29330d2ee44c9503c3f9b132f839f75236febc9a48a0256309b004adeb46261d8feb6622936a081f6128b5470743bec4b71d8f2f58d43581748014c1a50cf2e3913f1a3420187874ea3d34e5bfe07ceaefba41bf4183de46a1bb2ba9c43635eb82be2d4fd2b7b942481d637931c16375d318a527e8ac6ef9c0dc57f961af1d1bdc7d2c56ffbdc250c0ba683deabd2b046be0811adac2730777b32cf72717cb3a9e15e33ebe3f8f1d73d9a5169dcf6535966bda80e4d678a9f962e1a92fbd5aba1d1029178e7dc7802fb6108c2f6b5a444d9a0ba8086d2404c2b637544eb9d2ea7eed6d805099b9da418cb90e46c2a14493f1b7cad6f03b95116bdbf1a4a035e985c3d458194a4c39347578fac8d163c74f9c3c75faccccd973e7672f5cbc74f9cad56bd76fdcbc75fbce5eddf49b674f1eff060924ff5c1f030000', NULL, NULL, NULL, 'shop@example.com', NULL, true, NULL, NULL, false, 1798557483.425713, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden', '44444444444444444444444444444444', 2, 'sent', 'normal', NULL, NULL, 1735787045, 1735689600, 7258118400, 1735787045, 'ssr', 1, '550 Žádný takový', 'Q1', 0, 0, NULL, false, '<44444444444444444444444444444444.2a58beb23579bf12@example.com>', 'Vaše objednávka', '["ann@example.com","bob@example.com","eva@example.com"]', '{"user":"42"}', 799, NULL, NULL, 'resend://', NULL, 'shop@example.com', NULL, true, NULL, NULL, false, 1798557483.412357, NULL);
INSERT INTO public.cloudmail_outbox VALUES ('golden-campaign', 'c2d9a3cd88d2c3f460feee647b265000', 2, 'pending', 'normal', 1798557483.5468798, NULL, 1798557483.5468798, NULL, NULL, NULL, 'p', 0, NULL, NULL, 0, 0, NULL, false, '<c2d9a3cd88d2c3f460feee647b265000.0f17163a042c229e@example.com>', 'News', '["p1@example.com"]', '{}', 1471, '\x1f8b0800000000000403a5d03b4e03311006e0a5e20edc21c16b7b5f12e2d1517105343b1eb346d9acb576445a245a8a241788420852408492921ab8402828b80217204a2802944c37a3d1e8fb2708967579312dc93938a163a3e67b3bc8550602559a2a8e42cb9869228a6592f338628c35990e933016c02447ce33daa72e94b6454daccadd1bd7c94f09fdf888cedcb42634d650dbbbdebd0dd717278eda8aea075754767dbe326d6cbd079bd7ce2fee0efe4d7a39787bfd7cfec0ab4799734c05701165944a928c0b914b806f4cff8f6638f255afff8b3efc9171eca9eb4787e616bc072cca65d8c15d5e5758746a6a5aa567606dcb207853b5b717fdd3c41550933a0fe65c9b163518533c1300890a552349a39c2551a891632414861224925029631467a4571f0a822fea558d44bf010000', NULL, NULL, NULL, 'shop@example.com', NULL, NULL, 'Květen', NULL, false, 1798557483.551214, NULL);
INSERT INTO public.cloudmail_payloads VALUES ('golden', '22222222222222222222222222222222', '\x1f8b080000000000040363600083fe9655b9a9c5c589e9a9f1992937ed6d8c08003d63c3e4440bd3348bb424a3e46423030b87d48ac4dc829c54bde4fc5cbbe5c5a54959a9c9254b1d8b15328b5715a526671664a6e695144f5c9f989787ac7459716a5e4a6ad186e28cfc02647188ab18b6dc6360595a5c02347932c58e3aed78f3ae6202d0e01d4986e6c9c6a9862606a6c98926666996c64629a996c6c9964b4b8a1293531b5783a982c422a08b571a18e8a6e7e7a4a4e6ad4fcd2b4bcdc92f488dc7e1e4e599c5f1b999b9a987a16e77752bcacfb55240f7192f5748be95025a30f072054342cc4a011c64bc5cbc5cce89692f79b9002243ca59a0010000');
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
