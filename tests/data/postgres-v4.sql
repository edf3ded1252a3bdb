-- A store of format version 4, as pg_dump writes it. It must open whole in every later version.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'SQL_ASCII';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.kjudge_acquire(lease_key bytea, call_token bigint, term interval, OUT granted bigint, OUT lapsed_note bytea) RETURNS record
    LANGUAGE plpgsql
    AS $$
  DECLARE
    held kjudge_leases;
  BEGIN
    SET LOCAL synchronous_commit = off;
    SELECT * INTO held FROM kjudge_leases WHERE key_hash = sha256(lease_key);
    IF held.token = call_token THEN granted := held.fence; RETURN; END IF;
    IF held.expires > clock_timestamp() THEN RETURN; END IF;
    INSERT INTO kjudge_leases AS lease VALUES (sha256(lease_key),
      greatest(held.fence + 1, extract(epoch FROM clock_timestamp()) * 1000000),
      call_token, clock_timestamp() + term, '')
    ON CONFLICT (key_hash) DO UPDATE
      SET fence = excluded.fence, token = excluded.token, expires = excluded.expires, note = ''
      WHERE lease.fence = held.fence AND lease.expires = held.expires
    RETURNING fence, held.note INTO granted, lapsed_note;
  END $$;
CREATE FUNCTION public.kjudge_append(writer_format integer, append_token bigint, history bigint, types smallint[], keys bytea[], contents bytea[], expected bigint[]) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
  DECLARE
    stored_format integer;
    latest bigint;
    conflict record;
  BEGIN
    -- The row stays locked until commit, so revisions become visible in order. As a write, it also
    -- makes a repeated append wait until the standby has the first.
    UPDATE kjudge_head SET format = format RETURNING format INTO STRICT stored_format;
    IF stored_format <> writer_format THEN
      RAISE 'the store now has format version %, and this kjudge writes version %',
        stored_format, writer_format;
    END IF;
    SELECT revision INTO latest FROM kjudge_appends WHERE token = append_token;
    IF FOUND THEN RETURN latest; END IF;
    SELECT max(revision) INTO latest FROM kjudge_appends;
    IF cardinality(keys) = 0 THEN RETURN latest; END IF;
    SELECT * INTO conflict FROM (
      SELECT w.wanted, coalesce((
        SELECT r.revision FROM kjudge_records r
        WHERE r.type = w.type AND sha256(r.key) = sha256(w.key) AND r.value IS NOT NULL), 0) actual
      FROM unnest(types, keys, expected) w (type, key, wanted) WHERE w.wanted IS NOT NULL) checks
    WHERE actual <> wanted;
    IF FOUND THEN
      RAISE 'the record is at revision %, not %', conflict.actual, conflict.wanted
        USING ERRCODE = 'KJ001';
    END IF;
    -- A reader whose place is forgotten takes a snapshot, so it needs none of these tombstones.
    IF latest >= history THEN
      DELETE FROM kjudge_records WHERE value IS NULL
        AND revision > (SELECT min(revision) FROM kjudge_appends)
        AND revision <= (SELECT min(revision) FROM kjudge_appends WHERE revision > latest - history);
      DELETE FROM kjudge_appends WHERE revision <= latest - history;
    END IF;
    INSERT INTO kjudge_records
      SELECT DISTINCT ON (w.type, w.key) latest + w.place, w.type, w.key, w.value
      FROM unnest(types, keys, contents) WITH ORDINALITY w (type, key, value, place)
      ORDER BY w.type, w.key, w.place DESC
    ON CONFLICT (type, sha256(key))
      DO UPDATE SET revision = excluded.revision, value = excluded.value;
    latest := latest + cardinality(keys);
    INSERT INTO kjudge_appends VALUES (latest, append_token);
    NOTIFY kjudge;
    RETURN latest;
  END $$;
CREATE FUNCTION public.kjudge_release(lease_key bytea, own_fence bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
  BEGIN
    SET LOCAL synchronous_commit = off;
    DELETE FROM kjudge_leases WHERE key_hash = sha256(lease_key) AND fence = own_fence;
  END $$;
CREATE FUNCTION public.kjudge_renew(lease_key bytea, own_fence bigint, term interval, new_note bytea) RETURNS void
    LANGUAGE plpgsql
    AS $$
  BEGIN
    SET LOCAL synchronous_commit = off;
    UPDATE kjudge_leases SET expires = clock_timestamp() + term, note = new_note
      WHERE key_hash = sha256(lease_key) AND fence = own_fence;
    IF NOT FOUND THEN RAISE 'the lease was taken over' USING ERRCODE = 'KJ001'; END IF;
  END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.kjudge_appends (
    revision bigint NOT NULL,
    token bigint NOT NULL
);
CREATE TABLE public.kjudge_head (
    format integer NOT NULL,
    identity bigint NOT NULL
);
CREATE TABLE public.kjudge_leases (
    key_hash bytea NOT NULL,
    fence bigint NOT NULL,
    token bigint NOT NULL,
    expires timestamp with time zone NOT NULL,
    note bytea NOT NULL
);
CREATE TABLE public.kjudge_records (
    revision bigint NOT NULL,
    type smallint NOT NULL,
    key bytea NOT NULL,
    value bytea
);
INSERT INTO public.kjudge_appends VALUES (0, 2461902706889447589);
INSERT INTO public.kjudge_appends VALUES (12, 1);
INSERT INTO public.kjudge_appends VALUES (16, 2);
INSERT INTO public.kjudge_appends VALUES (21, 1053630870455505818);
INSERT INTO public.kjudge_appends VALUES (28, 3);
INSERT INTO public.kjudge_head VALUES (4, 2461902706889447589);
INSERT INTO public.kjudge_records VALUES (1, 1, '\x1e6370752f6d6f64656c2d312f617678322f313032346b2f33736d2f312e32ac858ebe87d3f3abb901', '\x0103637075074d6f64656c203104617678328080400303312e320280808080808080fc3f808080808080808240808080808080808640808080808080808940808080808080808b40808080808080808d40808080808080808f40808080808080c09040010103637075036e65670202040473696d6490e4d0b287d3aeeefe010b73696d642f6e65672d74320108656c656d656e74730263010003100080808080808080f03f80808080808080e83f8080808080808084408080808080808088400280208ddbd785fadeb1d83e0001');
INSERT INTO public.kjudge_records VALUES (10, 10, '\x0672756e2d343203097465616d2e7363616e', '\x020673657269616c07047472656508');
INSERT INTO public.kjudge_records VALUES (11, 11, '\x0672756e2d343203217465616d2e7363616e206631363a38206d6f64653d5570207363616c653d302e351e6370752f6d6f64656c2d312f617678322f313032346b2f33736d2f312e323564657465726d696e6973746963206d61785f6572726f723d302e3235206d61785f776f726b73706163655f62797465733d34303936', '\x03637075097465616d2e7363616e010306707974686f6e94f9a1c6b4b1bda33f04747265650110616e6f74686572207370656c6c696e67');
INSERT INTO public.kjudge_records VALUES (12, 2, '\x1e6370752f6d6f64656c2d312f617678322f313032346b2f33736d2f312e32096e6567206633323a3803637075036e65670202040473696d64bbb1cf91f4e69ca921066e6f64652d31', '\x0103637075036e65670202040473696d6490e4d0b287d3aeeefe01e80714ac02cc0880f7c4d5062ac8def2d5a9feb5c53e0901020104037768791173696d642f6e65672d74324074696c6538');
INSERT INTO public.kjudge_records VALUES (13, 3, '\x1e6370752f6d6f64656c2d312f617678322f313032346b2f33736d2f312e3203637075036e65670202040473696d6490e4d0b287d3aeeefe01', '\x02');
INSERT INTO public.kjudge_records VALUES (14, 16, '\x1e6370752f6d6f64656c2d312f617678322f313032346b2f33736d2f312e320f7465616d2e7363616e206631363a394d', '\x03050000060100070203776879066e6f64652d31');
INSERT INTO public.kjudge_records VALUES (15, 17, '\x1e6370752f6d6f64656c2d312f617678322f313032346b2f33736d2f312e32096e6567206633323a38', '\x03637075036e65670202040473696d6490e4d0b287d3aeeefe01');
INSERT INTO public.kjudge_records VALUES (16, 18, '\x03637075036e65670202040473696d6490e4d0b287d3aeeefe01066e6f64652d32', '\x');
INSERT INTO public.kjudge_records VALUES (17, 14, '\x14756e6b6e6f776e2f6f6c642f696d706f727465641547656d6d54756e61626c654f705f48616c665f4e4e086e6e5f385f385f3816696d706f72743a73747265616d2d3537626333373836', '\x0b44656661756c742c696e6601');
INSERT INTO public.kjudge_records VALUES (18, 12, '\x14756e6b6e6f776e2f6f6c642f696d706f72746564166d61746d756c206631363a387838206631363a38783807756e6b6e6f776e066d61746d756c0303030306696d706f7274d285eadc88cac0fb9e01', '\x0016696d706f72743a73747265616d2d3537626333373836');
INSERT INTO public.kjudge_records VALUES (19, 15, '\x06696d706f727400166d61746d756c206631363a347834206631363a34783400', '\x0216696d706f72743a73747265616d2d6339393632393336');
INSERT INTO public.kjudge_records VALUES (2, 2, '\x1e6370752f6d6f64656c2d312f617678322f313032346b2f33736d2f312e32116e6567206633323a3478333a543a6f3d3103637075036e65670202040473696d6490e4d0b287d3aeeefe01066e6f64652d31', '\x0103637075036e65670202040473696d6490e4d0b287d3aeeefe01e80714ac02cc0880f7c4d5062ac8def2d5a9feb5c53e090102010403776879');
INSERT INTO public.kjudge_records VALUES (20, 13, '\x1e6370752f6d6f64656c2d312f617678322f313032346b2f33736d2f312e320f7465616d2e7363616e206631363a39', '\x');
INSERT INTO public.kjudge_records VALUES (21, 15, '\x13766d203665386533396538656538353139343814756e6b6e6f776e2f6f6c642f696d706f72746564166d61746d756c206631363a387838206631363a3878380107756e6b6e6f776e066d61746d756c0303030306696d706f7274d285eadc88cac0fb9e01', '\x0102766d');
INSERT INTO public.kjudge_records VALUES (22, 19, '\x0672756e2d343209', '\x0103217465616d2e7363616e206631363a38206d6f64653d5570207363616c653d302e350474726565066e6f64652d3184f7c4d50685f7c4d506');
INSERT INTO public.kjudge_records VALUES (23, 20, '\x0672756e2d3432217465616d2e7363616e206631363a38206d6f64653d5570207363616c653d302e351e6370752f6d6f64656c2d312f617678322f313032346b2f33736d2f312e323564657465726d696e6973746963206d61785f6572726f723d302e3235206d61785f776f726b73706163655f62797465733d34303936', '\x030673657269616c');
INSERT INTO public.kjudge_records VALUES (24, 21, '\x0b', '\x0c');
INSERT INTO public.kjudge_records VALUES (25, 22, '\x19637564612f6e76696469612d683230302f696d706f72746564166d6f652e6578706572747320653d34206e3d31303234', '\x27453d342c4e3d313032342c6465766963655f6e616d653d4e56494449415f483230302e6a736f6e1b7b2231223a207b22424c4f434b5f53495a455f4d223a2031367d7d09696d706f72743a2f78');
INSERT INTO public.kjudge_records VALUES (26, 23, '\x056370752f780f7465616d2e7363616e206631363a39', '\x630672756e2d3432');
INSERT INTO public.kjudge_records VALUES (27, 24, '\x0672756e2d34320d', '\x80f7c4d5060102030405010f7465616d2e7363616e206631363a3904747265650377687906070809');
INSERT INTO public.kjudge_records VALUES (28, 25, '\x056370752f780f7465616d2e7363616e206631363a3905', '\x060708');
INSERT INTO public.kjudge_records VALUES (4, 4, '\x03637075036e65670202040473696d6490e4d0b287d3aeeefe01066e6f64652d31', '\x076372617368656481f7c4d506');
INSERT INTO public.kjudge_records VALUES (5, 5, '\x036e65670b73696d642f6e65672d7432', '\x036f70730182f7c4d50604736c6f77');
INSERT INTO public.kjudge_records VALUES (6, 6, '\x096e6567206633323a38', '\x0b73696d642f6e65672d74320a616461406e6f64652d310083f7c4d50600');
INSERT INTO public.kjudge_records VALUES (7, 7, '\x097465616d2e7363616ed1949e9ad8faacb717', '\x03637075074d6f64656c203104617678328080400303312e32010306707974686f6e02020673657269616c07047472656508');
INSERT INTO public.kjudge_records VALUES (8, 8, '\x1e6370752f6d6f64656c2d312f617678322f313032346b2f33736d2f312e32217465616d2e7363616e206631363a38206d6f64653d5570207363616c653d302e3503637075097465616d2e7363616e010306707974686f6e94f9a1c6b4b1bda33f', '\x');
INSERT INTO public.kjudge_records VALUES (9, 9, '\x0672756e2d3432', '\x0280f7c4d506bcf7c4d506');
ALTER TABLE ONLY public.kjudge_appends
    ADD CONSTRAINT kjudge_appends_pkey PRIMARY KEY (revision);
ALTER TABLE ONLY public.kjudge_appends
    ADD CONSTRAINT kjudge_appends_token_key UNIQUE (token);
ALTER TABLE ONLY public.kjudge_leases
    ADD CONSTRAINT kjudge_leases_pkey PRIMARY KEY (key_hash);
ALTER TABLE ONLY public.kjudge_records
    ADD CONSTRAINT kjudge_records_pkey PRIMARY KEY (revision);
CREATE UNIQUE INDEX kjudge_head_is_one_row ON public.kjudge_head USING btree ((true));
CREATE UNIQUE INDEX kjudge_records_by_key ON public.kjudge_records USING btree (type, sha256(key));
