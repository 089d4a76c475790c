-- The lines of crates/listing/src/postgresql.tsv, whose fields crates/listing/src/facts.rs describes.
-- The parameter is the list of extensions.
WITH member AS (
    SELECT objid, extname, array_position($1, extname::text) AS rank
    FROM pg_depend JOIN pg_extension e ON e.oid = refobjid WHERE deptype = 'e' AND extname <> 'plpgsql'
), type AS (
    SELECT oid, typname::text FROM pg_type UNION ALL VALUES (0::oid, '')
), signature AS (
    SELECT p.oid, coalesce(string_agg(typname, ' ' ORDER BY n), '') AS arguments
    FROM pg_proc p LEFT JOIN unnest(proargtypes::oid[]) WITH ORDINALITY a (t, n) ON true LEFT JOIN type ON type.oid = t
    GROUP BY p.oid
), unfixed (oid, first, name) AS (
    SELECT oid, 14000, proname || ' ' || arguments FROM pg_proc JOIN signature USING (oid)
    UNION ALL SELECT oid, 15000, oid::regoperator::text FROM pg_operator
    UNION ALL SELECT oid, 15200, opfname || ' ' || opfmethod FROM pg_opfamily
), number (oid, n) AS MATERIALIZED (
    SELECT oid, CASE WHEN oid < 10000 THEN oid::int8
        ELSE first + row_number() OVER (PARTITION BY first, oid < 10000 ORDER BY coalesce(rank, 0), name COLLATE "C") END
    FROM unfixed LEFT JOIN member ON objid = oid
    UNION ALL VALUES (0::oid, 0::int8)
), support (oid) AS (
    SELECT unnest(ARRAY[typreceive, typsubscript])::oid FROM pg_type
    UNION SELECT 'enum_recv'::regproc
    UNION SELECT amhandler FROM pg_am
    UNION SELECT unnest(ARRAY[lanplcallfoid, laninline]) FROM pg_language
    UNION SELECT unnest(ARRAY[aggtransfn, aggfinalfn]) FROM pg_aggregate
), line (section, fields) AS (
    SELECT 1, ARRAY['routine', n::text, proname, arguments, typname, provolatile::text || proparallel::text
            || CASE WHEN proisstrict THEN '!' ELSE '' END || CASE WHEN proleakproof THEN 'L' ELSE '' END
            || CASE WHEN p.oid IN (TABLE support) AND (arguments ~ 'internal' OR typname ~ 'handler') THEN 'S' ELSE '' END,
        CASE WHEN prolang IN (12, 13) AND prokind = 'f' AND prosrc <> proname THEN prosrc END,
        (SELECT string_agg(name, ' ' ORDER BY i) FROM unnest(proargnames, proargmodes) WITH ORDINALITY a (name, mode, i)
            WHERE coalesce(mode, 'i') IN ('i', 'b', 'v')),
        nullif(pronargdefaults, 0)::text, extname,
        (SELECT string_agg(grantee::text, ' ' ORDER BY grantee) FROM aclexplode(proacl))]
    FROM pg_proc p JOIN signature USING (oid) JOIN number USING (oid) JOIN type ON type.oid = prorettype
        LEFT JOIN member ON objid = p.oid
    WHERE proname !~ '^binary_upgrade_'
    UNION ALL
    SELECT 2, ARRAY['operator', n::text, oprname, trim(l.typname || ' ' || r.typname),
        (SELECT string_agg(n::text, ' ' ORDER BY i)
            FROM unnest(ARRAY[oprcode::oid, oprcom, oprnegate]) WITH ORDINALITY a (oid, i) JOIN number USING (oid)),
        CASE WHEN oprcanmerge THEN 'M' ELSE '' END || CASE WHEN oprcanhash THEN 'H' ELSE '' END]
    FROM pg_operator JOIN number USING (oid) JOIN type l ON l.oid = oprleft JOIN type r ON r.oid = oprright
    UNION ALL
    SELECT 3, ARRAY['cast', s.typname, t.typname, n::text, castcontext::text || castmethod::text]
    FROM pg_cast JOIN number ON number.oid = castfunc JOIN type s ON s.oid = castsource JOIN type t ON t.oid = casttarget
    UNION ALL
    SELECT 4, ARRAY['type', typname, typalign::text || typstorage::text,
        (SELECT string_agg(n::text, ' ' ORDER BY i) FROM unnest(ARRAY[typinput, typoutput, typreceive, typsend, typmodin,
            typmodout, typsubscript]::oid[]) WITH ORDINALITY a (oid, i) JOIN number USING (oid))]
    FROM pg_type WHERE typtype NOT IN ('c', 'd') AND typname !~ '^_'
    UNION ALL
    SELECT 5, ARRAY['aggregate',
        (SELECT string_agg(n::text, ' ' ORDER BY i) FROM unnest(ARRAY[aggfnoid, aggtransfn, aggfinalfn, aggsortop]::oid[])
            WITH ORDINALITY a (oid, i) JOIN number USING (oid)),
        aggkind::text || aggfinalmodify::text || CASE WHEN aggfinalextra THEN 'X' ELSE '' END, aggnumdirectargs::text, typname,
        agginitval]
    FROM pg_aggregate JOIN type ON type.oid = aggtranstype
    UNION ALL
    SELECT 6, ARRAY['class', opcmethod::text, opcname, n::text, opfname]
    FROM pg_opclass JOIN pg_opfamily f ON f.oid = opcfamily JOIN number ON number.oid = f.oid
    UNION ALL
    SELECT 7, ARRAY['strategy', f.n::text, amopstrategy::text, o.n::text]
    FROM pg_amop JOIN number f ON f.oid = amopfamily JOIN number o ON o.oid = amopopr WHERE amoppurpose = 's'
    UNION ALL
    SELECT 8, ARRAY['support', f.n::text, amprocnum::text, p.n::text, l.typname || ' ' || r.typname]
    FROM pg_amproc JOIN number f ON f.oid = amprocfamily JOIN number p ON p.oid = amproc JOIN signature s ON s.oid = amproc
        JOIN type l ON l.oid = amproclefttype JOIN type r ON r.oid = amprocrighttype
    WHERE arguments !~ 'internal'
)
SELECT rtrim(array_to_string(fields, E'\t', ''), E'\t') FROM line
ORDER BY section, CASE WHEN section = 1 THEN fields[3] END COLLATE "C", fields::text[] COLLATE "C"
