<?php
// Usage: laravel.php migrate | work | add LANE | hold
require 'Illuminate/Queue/autoload.php';

use Illuminate\Database\Capsule\Manager as Database;
use Illuminate\Queue\DatabaseQueue;

$database = new Database;
$database->addConnection(['driver' => 'pgsql', 'url' => getenv('DATABASE_URL')]);
$container = $database->getContainer();
$container->instance('db', $database->getDatabaseManager());
Illuminate\Support\Facades\Facade::setFacadeApplication($container);
$queue = new DatabaseQueue($database->getConnection(), 'jobs');
$queue->setContainer($container);

class Nap
{
    public function fire($job)
    {
        $job->delete();
    }
}

switch ($argv[1]) {
    case 'migrate':
        foreach (['jobs' => 'Jobs', 'failed_jobs' => 'FailedJobs'] as $table => $class) {
            $stub = file_get_contents("Illuminate/Queue/Console/stubs/$table.stub", true);
            eval('?>'.str_replace(['{{table}}', '{{tableClassName}}'], [$table, $class], $stub));
            (new ("Create{$class}Table"))->up();
        }
        break;
    case 'add':
        $queue->push('Nap', [], $argv[2]);
        break;
    case 'hold':
        $queue->later(8, 'Nap', [], 'served');
        break;
    case 'work':
        while (true) {
            $queue->pop('served')?->fire();
            usleep(200000);
        }
}
