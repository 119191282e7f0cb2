<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

final class SharedConnectionTest extends DatabaseCase
{
    private const ATTEMPT = 'function attempt($code) {
        try { echo $code(); } catch (Throwable $e) { echo get_class($e), ": ", $e->getMessage(); }
    }';

    private const PREDIS = 'require "/usr/share/php/Predis/autoload.php";
        $redis = new Predis\Client("tcp://" . Bank::HOST . ":" . getenv("DB_ADDRESS"));';

    public static function clients(): array
    {
        return self::cases('pdo_mysql', 'mysqli', 'pdo_pgsql', 'pgsql', 'redis', 'stream');
    }

    public static function everyClient(): array
    {
        return self::clients() + self::persistentClients() + self::cases('stream_tls', 'mysqli_persistent', 'redis_persistent');
    }

    /** Those that PHP hands to everyone who asks. */
    public static function persistentClients(): array
    {
        return self::cases('pdo_mysql_persistent', 'pdo_pgsql_persistent', 'pgsql_persistent', 'stream_persistent');
    }

    public static function clientsAndSqlite(): array
    {
        return self::clients() + self::cases('pdo_sqlite');
    }

    /** @dataProvider everyClient */
    #[DataProvider('everyClient')]
    public function testAQueryParksAndTheNextUserWaitsForIt(string $kind): void
    {
        $opensAgain = str_ends_with($kind, 'persistent') ? '$bank = Bank::open();' : '';
        $server = $this->application($kind, [
            '/slow' => '$bank->id(); note(1); $bank->wait(); echo $bank->echo("slow");',
            '/next' => "note(2); unset(\$bank); $opensAgain" . '$bank ??= $GLOBALS["bank"]; echo $bank->echo("next");',
        ], sockets: 2);
        $this->outside->hold();
        $slow = $this->beginParked($server, '/slow');
        $isShared = !in_array($kind, ['mysqli_persistent', 'redis_persistent']);
        $next = $isShared ? $this->beginParked($server, '/next') : $server->begin('/next');
        $this->outside->letGo();
        $this->assertSame(['slow', 'next'], [$slow->read()->body, $next->read()->body]);
    }

    /** @dataProvider clientsAndSqlite */
    #[DataProvider('clientsAndSqlite')]
    public function testWithoutHooksNobodyJoinsATransactionAndOneLeftOpenIsRolledBack(string $kind): void
    {
        $server = $this->application($kind, [
            '/leave' => '$bank->begin(); $bank->add(0, 5); note(1); gate(park: true);',
            '/next' => 'note(2); attempt(function () use ($bank) { $bank->begin(); $bank->add(1, 7); $bank->commit(); });',
        ], '$bank = Bank::open();' . self::ATTEMPT, ['RUNTIME_HOOKS' => null]);
        $server->expectLog(self::OPEN_TRANSACTION, 'WARN', 1)->expectLog(self::RECYCLE, 'WARN', 1);
        $clients = [$this->beginParked($server, '/leave'), $this->beginParked($server, '/next')];
        $server->gate()->open();
        // A raw stream can be rolled back only by closing it.
        $this->assertSame(['', $kind === 'stream' ? 'RuntimeException: lost' : ''], array_map(fn ($client) => $client->read()->body, $clients));
        $this->assertResponse(200, '', $server->get('/next'));
        $this->assertSame([0, $kind === 'stream' ? 7 : 14], array_slice($this->outside->balances(), 0, 2));
    }

    public function testATransactionIsRolledBackHoweverItsRequestEnds(): void
    {
        $endings = ['/exit' => 'exit', '/throw' => 'throw new Error("oops")', '/fatal' => 'eval("class Bank {}")'];
        $routes = array_map(fn ($ending) => "\$bank->link->beginTransaction(); \$bank->add(0, 5); $ending;", $endings);
        $server = $this->application('pdo_pgsql', $routes + ['/commit' => '$bank->add(1, 1);'], env: ['RUNTIME_HOOKS' => null]);
        $server->expectLog(self::OPEN_TRANSACTION, times: 3)->expectLog(self::RECYCLE, times: 3)->allowLog('~oops|Bank~');
        foreach ($endings as $path => $_) {
            $server->get($path);
            $server->get('/commit');
        }
        $this->assertSame([0, 3], array_slice($this->outside->balances(), 0, 2));
    }

    /** @dataProvider persistentClients */
    #[DataProvider('persistentClients')]
    public function testAPersistentConnectionsTransactionEndsWithItsRequest(string $kind): void
    {
        $server = $this->application($kind, [
            '/leave' => '$own = Bank::open(); $own->begin(); $own->add(0, 5); note(1); gate();',
            '/next' => 'note(2); $own = Bank::open(); $own->begin(); $own->add(1, 7); $own->commit();',
        ], '');
        $server->allowLog(self::OPEN_TRANSACTION)->allowLog(self::RECYCLE);
        $clients = [$this->beginParked($server, '/leave'), $this->beginParked($server, '/next')];
        $server->gate()->open();
        $this->assertSame([200, 200], array_map(fn ($client) => $client->read()->status, $clients));
        $this->assertSame([0, 7], array_slice($this->outside->balances(), 0, 2));
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testARequestsOwnConnectionIsNobodyElsesAndCostsNoRecycle(string $kind): void
    {
        $server = $this->application($kind, [
            '/leave' => '$own = Bank::open(); $own->begin(); $own->add(0, 5); note(1); gate();
                $cycle = new stdClass(); $cycle->all = [$cycle, $own];',
            '/next' => '$own = Bank::open(); $own->add(1, 7); $own->close();',
        ], '');
        $leave = $this->beginParked($server, '/leave');
        $this->assertResponse(200, '', $server->get('/next'));
        $server->gate()->open();
        $leave->read();
        $this->outside->add(0, 1);
        $this->assertSame([1, 7], array_slice($this->outside->balances(), 0, 2));
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testClosingOrDroppingItUnderAParkedRequestHarmsNobody(string $kind): void
    {
        $server = $this->application($kind, [
            '/slow' => '$own = clone $bank; $own->id(); note(1); $own->wait(); echo $own->echo("slow");',
            '/close' => '[$own, $bank] = [$bank, null]; note(2); $own->close(); echo "closed";',
        ]);
        $this->outside->hold();
        $slow = $this->beginParked($server, '/slow');
        $close = $server->begin('/close');
        $server->waitForNotes(2);
        $this->outside->letGo();
        $this->assertSame(['slow', 'closed'], [$slow->read()->body, $close->read()->body]);
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testAQueryIsAnsweredOnADescriptorThatAnotherConnectionHad(string $kind): void
    {
        $server = $this->application($kind, [
            '/again' => 'foreach ([1, 100_000, 8192, 1] as $length) {
                $own = Bank::open();
                echo strlen($own->echo(str_repeat("x", $length))), $own->echo(" ");
                $own->close();
            }',
        ], '');
        $this->assertResponse(200, '1 100000 8192 1 ', $server->get('/again'));
    }

    public function testAnInsertsIdAndASettingStayTheirRequests(): void
    {
        $server = $this->application('pdo_mysql', [
            '/insert' => 'note(1); $bank->query("SET @name = $_GET[id]"); $bank->query("INSERT INTO orders VALUES ($_GET[id])");
                [$read, $none] = [[$pair[0]], null]; stream_select($read, $none, $none, null);
                echo $bank->link->lastInsertId(), $bank->query("SELECT @name")[0];',
            '/wake' => 'fwrite($pair[1], "x");',
        ], '$bank = Bank::open(); $bank->query("CREATE TEMPORARY TABLE orders (id SERIAL)");
            $pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);');
        $clients = [$this->beginParked($server, '/insert?id=1'), $this->beginParked($server, '/insert?id=2')];
        $server->get('/wake');
        $this->assertSame(['11', '22'], array_map(fn ($client) => $client->read()->body, $clients));
    }

    public static function databaseClients(): array
    {
        return self::cases('pdo_mysql', 'mysqli', 'pdo_pgsql', 'pgsql');
    }

    /** @dataProvider databaseClients */
    #[DataProvider('databaseClients')]
    public function testAConnectParksUntilTheServerSpeaks(string $kind): void
    {
        $listener = stream_socket_server('tcp://' . Databases::HOST . ':0');
        $port = explode(':', stream_socket_get_name($listener, false))[1];
        $server = $this->application($kind, [
            '/connect' => "note(1); try { echo @Bank::connect(address: '$port') ? '' : 'failed'; } catch (Exception) { echo 'failed'; }",
        ], '', sockets: 0);
        $client = $this->beginParked($server, '/connect');
        // libpq can try again in another way.
        $this->waitUntil(function () use ($listener, $client) {
            @stream_socket_accept($listener, 0);
            return $client->isReadable();
        }, 'the connect to fail');
        $this->assertResponse(200, 'failed', $client->read());
    }

    public static function statementClients(): array
    {
        return self::cases('pdo_mysql', 'mysqli', 'pdo_pgsql');
    }

    /** @dataProvider statementClients */
    #[DataProvider('statementClients')]
    public function testAStatementIsNotFreedInsideAnothersExchange(string $kind): void
    {
        $server = $this->application($kind, [
            '/prepare' => 'if ($bank->link instanceof PDO) $bank->link->setAttribute(PDO::ATTR_EMULATE_PREPARES, false);
                $statement = $bank->link->prepare("SELECT 1"); $statement->execute();
                $statement instanceof PDOStatement ? $statement->fetchAll() : $statement->get_result();
                note(1); gate(); if (isset($_GET["die"])) eval("class Bank {}");',
            '/slow' => '$bank->id(); note(2); $bank->wait(); echo $bank->echo("slow");',
        ]);
        $server->expectLog('Bank', 'ERROR');
        $this->outside->hold();
        $droppers = [$this->beginParked($server, '/prepare'), $this->beginParked($server, '/prepare?die')];
        $slow = $this->beginParked($server, '/slow');
        $server->gate()->open();
        $this->assertSame([200, 500], array_map(fn ($client) => $client->read()->status, $droppers));
        $this->outside->letGo();
        $this->assertResponse(200, 'slow', $slow->read());
    }

    public function testASharedStatementKeepsItsAnswerAcrossASleep(): void
    {
        $server = $this->application('pdo_pgsql', [
            '/ask' => 'note(1); $statement->execute([$_GET["n"]]); gate(); echo $statement->fetchColumn();',
            '/make' => '$statement = $bank->link->prepare("SELECT ?::int"); $statement->execute([3]); note(1); gate("make");
                attempt($statement->fetchColumn(...));',
        ], '$bank = Bank::open(); $statement = $bank->link->prepare("SELECT ?::int");' . self::ATTEMPT);
        $clients = [$this->beginParked($server, '/ask?n=1'), $this->beginParked($server, '/ask?n=2')];
        $server->gate()->open();
        $this->assertSame(['1', '2'], array_map(fn ($client) => $client->read()->body, $clients));

        $maker = $this->beginParked($server, '/make');
        $this->assertSame('4', $server->get('/ask?n=4')->body);
        $server->gate('make')->open();
        $this->assertStringStartsWith('Yoke\ConnectionException: Another request ran this statement', $maker->read()->body);
    }

    public function testADriversOwnMethodWaitsItsTurn(): void
    {
        $server = $this->application('pdo_pgsql', [
            '/hold' => '$bank->begin(); $bank->add(0, 5); note(1); gate(); $bank->query("ROLLBACK");',
            '/copy' => 'note(2); echo min(@$bank->link->pgsqlCopyToArray("accounts", ","));',
        ]);
        $clients = [$this->beginParked($server, '/hold'), $this->beginParked($server, '/copy')];
        $server->gate()->open();
        $this->assertSame("0,0\n", $clients[1]->read()->body);
    }

    /** @dataProvider clients */
    #[DataProvider('clients')]
    public function testASleepOrAStreamsFlushGivesItUpAndOtherWaitsDoNot(string $kind): void
    {
        $server = $this->application($kind, [
            '/sleep' => '$bank->echo("x"); note(1); gate();',
            '/flush' => '$bank->echo("x"); oxphp_stream_flush(); note(2); fgets($pair[0]);',
            '/read' => '$bank->echo("x"); note(3); fgets($pair[0]);',
            '/wake' => 'fwrite($pair[1], "\n");',
            '/use' => 'note(4); echo $bank->echo("used");',
        ], '$bank = Bank::open(); $pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);');
        $sleeping = $this->beginParked($server, '/sleep');
        $streaming = $server->begin('/flush');
        $server->waitForNotes(2);
        $this->assertSame('used', $server->get('/use')->body);
        $server->get('/wake');
        $streaming->read();

        $clients = [$this->beginParked($server, '/read'), $this->beginParked($server, '/use')];
        $server->get('/wake');
        $this->assertSame('used', $clients[1]->read()->body);
    }

    public static function unfinishedWork(): array
    {
        return [
            'a WATCH' => ['redis', '$bank->link->watch("a0")', '$bank->link->unwatch(); echo "own"'],
            'a pipeline' => ['redis', '$bank->link->pipeline()->echo("own")', 'echo $bank->link->exec()[0]'],
            'a raw command' => ['stream', '$bank->send("ECHO", "own")', 'echo $bank->receive()'],
            'an unbuffered result' => ['mysqli', '$r = $bank->link->query("SELECT \'own\'", MYSQLI_USE_RESULT)', 'echo $r->fetch_column()'],
            'an asynchronous query' => ['pgsql', 'pg_send_query($bank->link, "SELECT \'own\'")', 'echo pg_fetch_row(pg_get_result($bank->link))[0]'],
        ];
    }

    /** @dataProvider unfinishedWork */
    #[DataProvider('unfinishedWork')]
    public function testASleepKeepsItWhileSomethingIsUnderWay(string $kind, string $before, string $after): void
    {
        $server = $this->application($kind, ['/own' => "$before; note(1); gate(); $after", '/use' => 'note(2); echo $bank->echo("used");']);
        $clients = [$this->beginParked($server, '/own'), $this->beginParked($server, '/use')];
        $server->gate()->open();
        $this->assertSame(['own', 'used'], array_map(fn ($client) => $client->read()->body, $clients));
    }

    public function testATransactionBegunByARawCommandIsRolledBackToo(): void
    {
        $server = $this->application('redis', [
            '/leave' => '$bank->command("MULTI"); $bank->command("INCR", "a0"); note(1); gate(park: true);',
            '/next' => 'note(2); $bank->command("MULTI"); $bank->command("INCR", "a1"); $bank->command("EXEC");',
        ]);
        $server->expectLog(self::OPEN_TRANSACTION, times: 1)->expectLog(self::RECYCLE, times: 1);
        $clients = [$this->beginParked($server, '/leave'), $this->beginParked($server, '/next')];
        $server->gate()->open();
        $this->assertSame([200, 200], array_map(fn ($client) => $client->read()->status, $clients));
        $this->assertSame([0, 1], array_slice($this->outside->balances(), 0, 2));
    }

    public function testRedisRepliesDoNotCrossOnOnePredisClient(): void
    {
        $server = $this->predis([
            '/' => '$redis->set("name", $_GET["name"]); $redis->blpop(["nothing"], 0.01); echo $redis->get("name");',
        ]);
        $names = array_map(fn ($number) => "user$number", range(1, 20));
        $responses = $server->getAll(array_map(fn ($name) => "/?name=$name", $names));
        $this->assertSame($names, array_column($responses, 'body'));
    }

    public function testASubscriberKeepsItsStreamUntilItUnsubscribes(): void
    {
        $server = $this->predis([
            '/listen' => '$loop = $redis->pubSubLoop(["subscribe" => ["a", "b"]]); $loop->current(); $loop->current();
                $loop->unsubscribe("a"); $loop->current(); note(1); gate("subscribed");
                echo $loop->current()->payload; $loop->unsubscribe(); $loop->current(); gate("free");',
            '/leave' => '$redis->executeRaw(["PSUBSCRIBE", "*"]);',
            '/use' => 'note(2); echo $redis->echo("used");',
        ]);
        $listener = $server->begin('/listen');
        $server->waitForNotes();
        $user = $this->beginParked($server, '/use');
        $this->outside->command('PUBLISH', 'b', 'news');
        $server->gate('subscribed')->open();
        $this->assertResponse(200, 'used', $user->read());
        $server->gate('free')->open();
        $this->assertResponse(200, 'news', $listener->read());

        $server->expectLog(self::RECYCLE, times: 1)->get('/leave');
        $this->assertResponse(200, 'used', $server->get('/use'));
    }

    public function testASubscriptionOfPhpredisEndsAtTheDeadline(): void
    {
        $runs = [];
        foreach (['all', null] as $hooks) {
            $server = $this->application('redis', [
                '/listen' => '$bank->link->setOption(Redis::OPT_READ_TIMEOUT, -1); set_time_limit(1);
                    $bank->link->subscribe(["news"], fn () => null);',
                '/use' => 'echo $bank->echo("used");',
            ], env: ['RUNTIME_HOOKS' => $hooks]);
            $server->expectLog('Request cancelled (timeout)', times: 1)->expectLog(self::RECYCLE, times: 1);
            $runs[] = [$server, $server->begin('/listen')];
        }
        foreach ($runs as [$server, $listener]) {
            $this->assertSame([504, 'used'], [$listener->read()->status, $server->get('/use')->body]);
        }
    }

    public function testAnInlineMultiIsATransactionToo(): void
    {
        $server = $this->application('stream', [
            '/leave' => 'fwrite($socket, "MULTI\r\n"); echo fgets($socket);',
            '/next' => 'fwrite($socket, "PING\r\n"); echo fgets($socket);',
        ], '$socket = stream_socket_client("tcp://' . Databases::HOST . ':" . getenv("DB_ADDRESS"));');
        $server->expectLog(self::OPEN_TRANSACTION, times: 1)->expectLog(self::RECYCLE, times: 1);
        $this->assertSame(["+OK\r\n", "+PONG\r\n"], [$server->get('/leave')->body, $server->get('/next')->body]);
    }

    public function testAWatchEndsWithItsRequest(): void
    {
        $server = $this->application('redis', [
            '/watch' => '$bank->link->watch("a0");',
            '/add' => '$bank->begin(); $bank->add(1, 7); $bank->commit();',
        ]);
        $server->get('/watch');
        $this->outside->add(0, 1);
        $server->get('/add');
        $this->assertSame([1, 7], array_slice($this->outside->balances(), 0, 2));
    }

    public function testACurlHandleKeepsItsOptionsUntilItsTransfer(): void
    {
        $this->requireExtension('curl');
        $server = $this->application('stream', [
            '/fetch' => 'note(1); curl_setopt($curl, CURLOPT_URL, "file://" . __DIR__ . "/$_GET[file]"); gate(); curl_exec($curl);',
        ], '$curl = curl_init(); file_put_contents("a", "A"); file_put_contents("b", "B");', sockets: 0);
        $server->allowDescriptors(2, '~eventfd|socket~');
        $clients = [$this->beginParked($server, '/fetch?file=a'), $this->beginParked($server, '/fetch?file=b')];
        $server->gate()->open();
        $this->assertSame(['A', 'B'], array_map(fn ($client) => $client->read()->body, $clients));
    }

    public function testATransferLeftInAMultiHandleIsNotTheNextRequests(): void
    {
        $this->requireExtension('curl');
        $add = 'curl_setopt($curl = curl_init("file://" . __DIR__ . "/$_GET[file]"), CURLOPT_RETURNTRANSFER, true);';
        $server = $this->application('stream', [
            '/leave' => "$add curl_multi_add_handle(\$multi, \$curl);",
            '/own' => "$add curl_multi_add_handle(\$own = curl_multi_init(), \$curl);",
            '/close' => "$add curl_multi_add_handle(\$multi, \$curl); curl_multi_close(\$multi);",
            '/fetch' => $add . 'curl_multi_add_handle($multi, $curl); curl_multi_add_handle($multi, $curl);
                do curl_multi_exec($multi, $running); while ($running);
                while ($done = curl_multi_info_read($multi)) {
                    echo curl_multi_getcontent($done["handle"]);
                    curl_multi_remove_handle($multi, $done["handle"]);
                }
                echo OxPHP\Server\Worker::current()->requestCount();',
        ], '$multi = curl_multi_init(); file_put_contents("a", "A"); file_put_contents("b", "B");', sockets: 0);
        array_map($server->get(...), ['/own?file=a', '/close?file=a', '/fetch?file=a']);
        $this->assertResponse(200, 'B5', $server->get('/fetch?file=b'));
        $server->expectLog(self::RECYCLE, times: 1)->get('/leave?file=a');
        $this->assertResponse(200, 'B1', $server->get('/fetch?file=b'));
    }

    public function testACycleOfWaitsFailsOneRequest(): void
    {
        $server = $this->application('stream', [
            '/cross' => '$first = $banks[$_GET["first"]]; $first->begin(); note(1); gate();
                attempt(fn () => $banks[1 - $_GET["first"]]->echo("fine")); $first->commit();',
        ], '$banks = [Bank::open(), Bank::open()];' . self::ATTEMPT);
        $clients = [$this->beginParked($server, '/cross?first=0'), $this->beginParked($server, '/cross?first=1')];
        $server->gate()->open();
        $bodies = array_map(fn ($client) => substr($client->read()->body, 0, 34), $clients);
        $this->assertEqualsCanonicalizing(['fine', 'Yoke\ConnectionException: Deadlock'], $bodies);
    }

    public function testACycleThroughASessionFailsOneRequest(): void
    {
        $this->requireExtension('session');
        $server = $this->application('stream', [
            '/session' => 'session_id("abc"); session_start(); note(1); gate("a"); note(3); attempt(fn () => $bank->echo("fine"));',
            '/bank' => '$bank->begin(); note(2); gate("b"); session_id("abc"); session_start(); $bank->commit(); echo "fine";',
        ], '$bank = Bank::open();' . self::ATTEMPT);
        $clients = [$this->beginParked($server, '/session'), $this->beginParked($server, '/bank')];
        $server->gate('a')->open();
        $server->waitForNotes(3);
        $server->gate('b')->open();
        $bodies = array_map(fn ($client) => substr($client->read()->body, 0, 34), $clients);
        $this->assertSame(['Yoke\ConnectionException: Deadlock', 'fine'], $bodies);
    }

    public function testWhoeverCannotWaitIsToldSoAndAWaiterKeepsItsDeadline(): void
    {
        $server = $this->application('stream', [
            '/hold' => '$bank->begin(); note(1); gate(); $bank->commit(); echo $bank->echo("held");',
            '/autoload' => 'spl_autoload_register(fn () => attempt($bank->id(...))); class_exists("Absent");',
            '/wait' => 'set_time_limit(1); $bank->id();',
        ], '$bank = Bank::open();' . self::ATTEMPT);
        $server->expectLog('Request cancelled (timeout)', times: 1);
        $holder = $this->beginParked($server, '/hold');
        $this->assertSame(504, $server->get('/wait')->status);
        $this->assertStringContainsString('cannot wait for it inside', $server->get('/autoload')->body);
        $server->gate()->open();
        $this->assertResponse(200, 'held', $holder->read());
    }

    /** All kinds at once, since each takes a second. */
    public function testAnExchangeThatWasCutShortIsNotPassedOn(): void
    {
        $runs = $observers = [];
        foreach (array_keys(self::clients()) as $kind) {
            if ($kind !== 'stream' && !$this->enginePhp()->has($kind)) {
                continue;
            }
            $server = $this->application($kind, [
                '/slow' => '$bank->id(); note(1); fgets($pair[0]); set_time_limit(1); $bank->wait();',
                '/next' => 'note(2); attempt(fn () => $bank->echo("next"));',
                '/go' => 'fwrite($pair[1], "\n");',
            ], '$bank = Bank::open(); $pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);' . self::ATTEMPT);
            $server->expectLog('Request cancelled (timeout)', times: 1)->expectLog(self::RECYCLE, times: 1);
            $observers[Databases::serverOf($kind)] ??= $this->outside;
            $observers[Databases::serverOf($kind)]->hold();
            $runs[$kind] = [$server, $this->beginParked($server, '/slow'), $this->beginParked($server, '/next')];
            $server->get('/go');
        }
        foreach ($runs as $kind => [$server, $slow, $next]) {
            $this->assertSame(504, $slow->read()->status, $kind);
            $this->assertMatchesRegularExpression('/^Yoke.ConnectionException: .* middle of an exchange/', $next->read()->body, $kind);
            $this->assertSame('next', $server->get('/next')->body, $kind);
        }
    }

    public function testAReplyThatAFailedRequestLeftIsNeverRead(): void
    {
        $server = $this->application('stream', [
            '/fail' => '$bank->send("ECHO", "secret"); throw new Error("oops");',
            '/next' => 'attempt(fn () => $bank->echo("next"));',
        ], '$bank = Bank::open();' . self::ATTEMPT);
        $server->expectLog('oops', times: 2)->expectLog(self::RECYCLE, times: 2);
        // Until something reads from it, it could be a log's socket, which a failure does not spoil.
        $server->get('/fail');
        $this->assertStringStartsWith('Yoke\ConnectionException', $server->get('/next')->body);
        $this->assertSame('next', $server->get('/next')->body);
        $server->get('/fail');
        $this->assertSame('next', $server->get('/next')->body);
    }

    public function testNorIsAReplyOfRedisThatARequestEndedWithoutReading(): void
    {
        $server = $this->application('stream', [
            '/leave' => '$bank->echo("first"); $bank->send("ECHO", "secret"); exit;',
            '/next' => 'echo $bank->echo("next");',
        ]);
        $server->expectLog(self::RECYCLE, times: 1)->get('/leave');
        $this->assertSame('next', $server->get('/next')->body);
    }

    public function testNorAreTheLaterRepliesOfOneThatRanOutOfTime(): void
    {
        $server = $this->application('stream', [
            '/fail' => '$bank->send("ECHO", "a"); $bank->receive(); $bank->send("ECHO", "b"); $bank->send("BLPOP", "none", "0");
                $bank->receive(); set_time_limit(1); [$read, $none] = [[$pair[0]], null]; stream_select($read, $none, $none, null);',
            '/next' => 'echo $bank->echo("next");',
        ], '$bank = Bank::open(); $pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);');
        $server->expectLog('Request cancelled (timeout)')->expectLog(self::RECYCLE);
        $this->assertSame(504, $server->get('/fail')->status);
        $this->assertSame('next', $server->get('/next')->body);
    }

    public function testARequestMayOpenSocketsWithoutEnd(): void
    {
        $this->requirePhpAllocator();
        $server = $this->application('stream', ['/many' => '
            $open = function (int $count) {
                while ($count--) { $pair = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0); fwrite($pair[0], "x"); }
                return OxPHP\Server\Worker::current()->rss();
            };
            $before = $open(1000);
            echo $open(20_000) - $before;'], '');
        $this->assertLessThan(2 << 20, (int) $server->get('/many')->body);
    }

    public static function sessionConnections(): array
    {
        return ['one for each request' => ['Bank::open()'], 'a shared one' => ['$GLOBALS["bank"]']];
    }

    /**
     * The test is the other worker: it has one session's lock, and gives it up only once it has the other's.
     *
     * @dataProvider sessionConnections
     */
    #[DataProvider('sessionConnections')]
    public function testASaveHandlersLockDoesNotDeadlockTwoWorkers(string $connection): void
    {
        $this->requireExtension('session');
        $server = $this->application('pdo_pgsql', [
            '/session' => 'session_set_save_handler(new Locking()); session_id($_GET["id"]); note(1); session_start();
                gate(park: true); echo "done";',
        ], '$bank = Bank::open();
            class Locking extends SessionHandler {
                private $bank;
                function read($id): string { ($this->bank = ' . $connection . ')->query("SELECT pg_advisory_lock($id)"); return ""; }
                function write($id, $data): bool { return (bool) $this->bank->query("SELECT pg_advisory_unlock($id)"); }
            }', ['RUNTIME_HOOKS' => null]);
        $this->outside->query('SELECT pg_advisory_lock(2)');
        $clients = [$server->begin('/session?id=1')];
        $server->gate()->waitForArrival();
        $clients[] = $server->begin('/session?id=2');
        $server->waitForNotes(2);
        $server->gate()->open();
        $this->waitUntil(fn () => $this->outside->query('SELECT pg_try_advisory_lock(1)')[0], 'the first session to close');
        $this->outside->query('SELECT pg_advisory_unlock_all()');
        $this->assertSame(['done', 'done'], array_map(fn ($client) => $client->read()->body, $clients));
    }

    private function predis(array $routes): Server
    {
        return $this->application('stream', $routes, self::PREDIS, ini: ['error_reporting' => E_ALL & ~E_DEPRECATED]);
    }
}
