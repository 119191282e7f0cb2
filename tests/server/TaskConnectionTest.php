<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

/** Tasks that use the connections and pools of their task worker. */
final class TaskConnectionTest extends DatabaseCase
{
    public static function lenders(): array
    {
        return [
            'shared' => ['$GLOBALS["bank"]', true],
            'pooled' => ['Bank::around($GLOBALS["links"]->get())', false],
            'pooled in an object' => ['$GLOBALS["banks"]->get()', false],
        ];
    }

    /** @dataProvider lenders */
    #[DataProvider('lenders')]
    public function testAReplyThatAFailedOrCancelledTaskLeftIsNeverRead(string $lender, bool $recycles): void
    {
        $server = $this->tasks($lender, 'switch ($_GET["end"] ?? null) {
            case "throw":
                try {
                    oxphp_async_await(oxphp_async(function () { bank()->echo("a"); bank()->send("ECHO", "secret"); throw new Error(); }));
                } catch (Exception) {
                }
                break;
            case "cancel":
                oxphp_async(function () {
                    bank()->send("ECHO", "a"); bank()->send("BLPOP", "none", "0"); bank()->receive(); note(1); for (;;);
                });
                gate();
                break;
            default:
                echo oxphp_async_await(oxphp_async(fn () => bank()->echo("next")), 10);
        }');
        $server->expectLog(self::RECYCLE, times: $recycles ? 2 : 0);
        $server->get('/?end=throw');
        $this->assertSame('next', $server->get()->body);

        $client = $server->begin('/?end=cancel');
        $server->waitForNotes();
        $server->gate()->open();
        $client->read();
        $server->waitForMetric('oxphp_async_tasks_in_flight', 0);
        $this->assertSame('next', $server->get()->body);
    }

    /** @dataProvider lenders */
    #[DataProvider('lenders')]
    public function testATaskThatNeedsWhatItsAwaiterHoldsIsToldSo(string $lender, bool $recycles): void
    {
        $server = $this->tasks($lender, 'echo oxphp_async_await(oxphp_async(function () {
            bank()->echo("mine");
            try {
                oxphp_async_await(oxphp_async(fn () => oxphp_async_await(oxphp_async(fn () => bank()->echo("never")))));
            } catch (Exception $e) {
                return bank()->echo($e->getMessage());
            }
        }));');
        $this->assertStringContainsString('[Yoke\ConnectionException] Deadlock', $server->get()->body);
    }

    /** Serves a handler whose tasks can call bank(), which gives what `lender` does. */
    private function tasks(string $lender, string $handler): Server
    {
        $bootstrap = '<?php require "helpers.php"; require "clients.php"; $bank = Bank::open();
            $links = new Yoke\Pool(Bank::connect(...), 1); $banks = new Yoke\Pool(Bank::open(...), 1);'
            . "function bank() { return $lender; }";
        return $this->worker(
            $handler,
            env: Databases::environment('stream') + ['RUNTIME_HOOKS' => 'all', 'ASYNC_WORKERS' => 1, 'ASYNC_BOOTSTRAP' => 'tasks.php'],
            files: Folder::filesOf(__DIR__ . '/fixtures/connections') + ['tasks.php' => $bootstrap],
        )->allowTaskDescriptors(2)->allowDescriptors(2);
    }
}
